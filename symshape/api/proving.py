"""`prove`: the prover on its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from symshape.base.errors import Error, ShapeError
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond
from symshape.symbolic.facts import Facts


def prove(condition: Any, assume: Any = ()) -> bool | None:
    """True if a condition holds at every allowed size, False if at none, and otherwise None.

    Each condition is text or a comparison of dims. Every name is a size, from 0 up. None also
    stands for a claim that is true but too hard to prove.
    """
    several = isinstance(assume, Iterable) and not isinstance(assume, str)
    facts = Facts()
    for assumption in assume if several else [assume]:
        facts.assume(_condition(assumption))
    if facts.impossible:
        raise ShapeError("no sizes satisfy the assumptions")
    return facts.decide(_condition(condition))


def _condition(given: Any) -> Cond:
    if isinstance(given, str):
        return d.parse_condition(given)
    if not d.is_condition(condition := given if isinstance(given, bool) else d.normalize(given)):
        raise Error(f"{given!r} is no condition, such as 'n % 2 == 0'")
    return condition
