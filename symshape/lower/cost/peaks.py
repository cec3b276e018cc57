"""The greatest of many sums of bytes, as one formula."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations

from symshape.infer.facts import Facts
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.dims.polynomial import (
    Monomial,
    Terms,
    add_terms,
    common_factor,
    from_terms,
    terms,
)

_MOST_PROVED = 24  # candidates; the prover is tried on each pair
_MOST_SHOWN = 6  # arguments of the `max` in a formula
_MOST_TERMS = 400  # symbols, numbers and operators in them
_TYPICAL = 64  # a size at which to judge which candidates are alike


def _covers(a: Terms, b: Terms, facts: Facts) -> bool:
    """Whether `a >= b`, term by term."""
    low: float = 0
    for monomial, coefficient in add_terms(a, b, -1).items():
        ends = [facts.interval(atom) for atom in monomial]
        if any(least < 0 for least, _ in ends) or (coefficient < 0 and monomial):
            return False
        low += coefficient * math.prod(least for least, _ in ends)
    return low >= 0


def contenders(candidates: Iterable[Terms], facts: Facts) -> list[Terms]:
    """The candidates, less those that plainly never exceed another."""
    kept: list[Terms] = []
    for new in {frozenset(c.items()): c for c in candidates}.values():
        if not any(_covers(old, new, facts) for old in kept):
            kept = [old for old in kept if not _covers(new, old, facts)]
            kept.append(new)
    return kept


def _at_typical_size(candidate: Terms) -> int:
    def of(monomial: Monomial) -> int:
        return math.prod(
            d.evaluate(atom, dict.fromkeys(d.symbols_in(atom), _TYPICAL)) for atom in monomial
        )

    return sum(coefficient * of(monomial) for monomial, coefficient in candidate.items())


def proved_contenders(candidates: Iterable[Terms], facts: Facts) -> list[Dim]:
    """As `contenders`, with the prover's help, and the greatest at typical sizes first."""
    kept: list[Dim] = []
    for dim in map(
        from_terms, sorted(contenders(candidates, facts), key=_at_typical_size, reverse=True)
    ):
        rivals = kept[:3] if len(kept) < _MOST_PROVED else ()
        if not any(facts.proves(d.ge(rival, dim)) for rival in rivals):
            kept.append(dim)
    return kept


def simplified(candidates: Iterable[Dim]) -> list[Dim]:
    return proved_contenders(map(terms, candidates), Facts())


def _envelope(a: Terms, b: Terms) -> Terms:
    return {m: c for m in {**a, **b} if (c := max(a.get(m, 0), b.get(m, 0)))}


def _greatest(candidates: Sequence[Dim]) -> Dim:
    """`max(b*s + b, 2*b*t + b)` reads better as `b*max(s, 2*t) + b`."""
    polynomials = [terms(dim) for dim in candidates]
    shared = {m: min(p.get(m, 0) for p in polynomials) for m in polynomials[0]}
    rests = [from_terms(add_terms(p, shared, -1)) for p in polynomials]
    monomials = dict.fromkeys((m for rest in rests for m in terms(rest)), 1)
    symbols = [atom for atom in common_factor(from_terms(monomials)) if atom.is_Symbol]
    number = math.gcd(*(c for rest in rests for c in terms(rest).values())) or 1
    factor = d.prod([number, *symbols])
    greatest = d.maximum(*(d.floordiv(rest, factor) for rest in rests))
    return d.add(from_terms(shared), d.mul(factor, greatest))


def formula(candidates: Sequence[Dim]) -> tuple[Dim, bool]:
    """The greatest candidate and True; or, if that is too long to read, an upper bound and False.

    The bound joins candidates that are alike, by taking the larger coefficient of each term.
    """
    if all(isinstance(dim, int) for dim in candidates):
        return max(candidates, default=0), True
    kept = [terms(dim) for dim in candidates]
    if len(kept) > _MOST_PROVED:
        kept[_MOST_PROVED - 1 :] = [reduce(_envelope, kept[_MOST_PROVED - 1 :])]
    while len(kept) > 1 and (
        len(kept) > _MOST_SHOWN or sum(d.size(from_terms(p)) for p in kept) > _MOST_TERMS
    ):
        a, b = min(combinations(kept, 2), key=lambda pair: _at_typical_size(_envelope(*pair)))
        kept = [*(p for p in kept if p is not a and p is not b), _envelope(a, b)]
    return _greatest([from_terms(p) for p in kept]), len(kept) == len(candidates)
