"""Interval arithmetic on dims."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import sympy

from symshape.symbolic.dims.expressions import Dim, arguments, memoized
from symshape.symbolic.dims.nodes import Broadcast, FloorDiv, Max, Min, Mod, Select
from symshape.symbolic.dims.polynomial import terms

Interval: TypeAlias = tuple[float, float]  # integers, or an infinity
EVERYTHING: Interval = (-math.inf, math.inf)
_HUGE = 1 << 400  # beyond this an end is widened, so that it can still meet a float infinity


def _times(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    low, high = min(corners), max(corners)
    return (
        -math.inf if low < -_HUGE else min(low, _HUGE),
        math.inf if high > _HUGE else max(high, -_HUGE),
    )


def _quotient(a: float, b: float) -> float:
    if math.isinf(a):
        return a
    return (0 if a >= 0 else -1) if math.isinf(b) else a // b


def of_polynomial(dim: Dim, of_atom: Callable[[sympy.Expr], Interval]) -> Interval:
    low: float = 0
    high: float = 0
    for monomial, coefficient in terms(dim).items():
        term: Interval = (coefficient, coefficient)
        for atom in monomial:
            term = _times(term, of_atom(atom))
        low, high = low + term[0], high + term[1]
    return low, high


def of_function(atom: sympy.Expr, of_dim: Callable[[Dim], Interval]) -> Interval:
    """The interval of an atom, from the intervals of its arguments."""
    if atom.is_Symbol:
        return 0, math.inf
    args = arguments(atom)
    lows, highs = zip(*map(of_dim, args[1:] if isinstance(atom, Select) else args), strict=True)
    if isinstance(atom, Min):
        return min(lows), min(highs)
    if isinstance(atom, Max):
        return max(lows), max(highs)
    if isinstance(atom, Broadcast | Select):
        return min(lows), max(highs)
    if lows[1] < 0:
        return EVERYTHING
    if isinstance(atom, Mod):
        high = max(highs[1] - 1, 0)
        return 0, min(high, highs[0]) if lows[0] >= 0 else high
    assert isinstance(atom, FloorDiv)
    divisors = max(lows[1], 1), max(highs[1], 1)
    corners = [_quotient(a, b) for a in (lows[0], highs[0]) for b in divisors]
    if lows[1] == 0:
        corners.append(0)
    return min(corners), max(corners)


@memoized
def interval(dim: Dim) -> Interval:
    """Bounds that hold for all sizes."""
    return of_polynomial(dim, lambda atom: of_function(atom, interval))
