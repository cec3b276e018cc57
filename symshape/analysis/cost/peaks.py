"""The greatest of many sums of bytes, as one formula."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from itertools import combinations, islice

from symshape.base.errors import LimitError
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.conditions import parts_of
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.intervals import interval
from symshape.symbolic.dims.polynomial import (
    Terms,
    add_terms,
    common_factor,
    from_terms,
    terms,
)
from symshape.symbolic.facts import Facts

_MOST_PROVED = 16  # candidates; the prover is tried on each pair
_MOST_SHOWN = 5  # arguments of the `max` in a formula
_MOST_TERMS = 400  # symbols, numbers and operators in them
_MOST_VARIED = 4  # dims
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


def at_typical_size(candidate: Terms, sizes: Mapping[Symbol, int] | None = None) -> int:
    def of(atom: Dim) -> int:
        return d.evaluate(atom, {s: (sizes or {}).get(s, _TYPICAL) for s in d.symbols_in(atom)})

    return sum(n * math.prod(map(of, monomial)) for monomial, n in candidate.items())


def proved_contenders(candidates: Iterable[Terms], facts: Facts) -> list[Dim]:
    """As `contenders`, with the prover's help, and the greatest at typical sizes first."""
    kept: list[Dim] = []
    for dim in map(
        from_terms, sorted(contenders(candidates, facts), key=at_typical_size, reverse=True)
    ):
        rivals = kept[:3] if len(kept) < _MOST_PROVED else ()
        if not any(facts.proves(d.ge(rival, dim)) for rival in rivals):
            kept.append(dim)
    return kept


def simplified(candidates: Iterable[Dim]) -> list[Dim]:
    return proved_contenders(map(terms, candidates), Facts())


def _envelope(a: Terms, b: Terms) -> Terms:
    return {m: c for m in {**a, **b} if (c := max(a.get(m, 0), b.get(m, 0)))}


def greatest(candidates: Sequence[Dim]) -> Dim:
    """`max(b*s + b, 2*b*t + b)` reads better as `b*max(s, 2*t) + b`."""
    if len(candidates) == 1:
        return candidates[0]
    polynomials = [terms(dim) for dim in candidates]
    shared = {m: min(p.get(m, 0) for p in polynomials) for m in polynomials[0]}
    rests = [from_terms(add_terms(p, shared, -1)) for p in polynomials]
    monomials = dict.fromkeys((m for rest in rests for m in terms(rest)), 1)
    symbols = [atom for atom in common_factor(from_terms(monomials)) if atom.is_Symbol]
    number = math.gcd(*(c for rest in rests for c in terms(rest).values())) or 1
    factor = d.prod([number, *symbols])
    most = d.maximum(*(d.floordiv(rest, factor) for rest in rests))
    return d.add(from_terms(shared), d.mul(factor, most))


def shortlist(candidates: Sequence[Dim]) -> tuple[list[Dim], bool]:
    """Few enough candidates to read, and whether their greatest is exact and not an upper bound.

    The bound joins candidates that are alike, by taking the larger coefficient of each term.
    """
    if all(isinstance(dim, int) for dim in candidates):
        return [max(candidates, default=0)], True
    kept = [terms(dim) for dim in candidates]
    if len(kept) > _MOST_PROVED:
        kept[_MOST_PROVED - 1 :] = [reduce(_envelope, kept[_MOST_PROVED - 1 :])]
    while len(kept) > 1 and (len(kept) > _MOST_SHOWN or sum(map(_length, kept)) > _MOST_TERMS):
        a, b = _most_alike(kept)
        kept = [*(p for p in kept if p is not a and p is not b), _envelope(a, b)]
    return [from_terms(p) for p in kept], len(kept) == len(candidates)


def _length(candidate: Terms) -> int:
    return sum(1 + sum(map(d.size, monomial)) for monomial in candidate)


def _most_alike(candidates: Sequence[Terms]) -> tuple[Terms, Terms]:
    """The pair whose joint bound stays nearest to the greater, as each dim shrinks and grows."""
    monomials = {monomial: None for candidate in candidates for monomial in candidate}
    symbols = {
        s: None for m in monomials for atom in m for s in sorted(d.symbols_in(atom), key=str)
    }
    varied = islice(symbols, _MOST_VARIED)
    trials = [{}, *({symbol: size} for symbol in varied for size in (1, _TYPICAL**2))]
    tables = [{m: at_typical_size({m: 1}, sizes) for m in monomials} for sizes in trials]

    def values(candidate: Terms) -> list[int]:
        return [sum(n * table[m] for m, n in candidate.items()) for table in tables]

    def looseness(pair: tuple[Terms, Terms]) -> float:
        columns = zip(values(_envelope(*pair)), *map(values, pair), strict=True)
        return float(max(bound / max(a, b, 1) for bound, a, b in columns))

    return min(combinations(candidates, 2), key=looseness)


def when_not_empty(candidates: Sequence[Dim], required: Sequence[Cond] = ()) -> list[Dim]:
    """The candidates that may be the greatest while every symbol is at least 1."""
    symbols = sorted(frozenset[Symbol]().union(*map(d.symbols_in, candidates)), key=str)
    return undominated(candidates, [*required, *(d.ge(symbol, 1) for symbol in symbols)])


def undominated(candidates: Sequence[Dim], required: Sequence[Cond]) -> list[Dim]:
    """Less those that the others cover, alone or as a mean of two, wherever `required` holds."""
    # Counted from their least values, symbols give sums of terms that compare one by one.
    shifted = {dim: dim for dim in candidates}
    try:
        for shift in _shifts(required) if len(candidates) > 1 else ():
            shifted = {dim: d.substitute(moved, shift) for dim, moved in shifted.items()}
    except LimitError:
        return list(candidates)
    polynomials, facts = {dim: terms(moved) for dim, moved in shifted.items()}, Facts()
    best = contenders(polynomials.values(), facts)
    kept = [dim for dim in candidates if polynomials[dim] in best]
    for dim in reversed(kept.copy()) if len(kept) <= _MOST_PROVED else ():
        rivals = combinations((polynomials[other] for other in kept if other != dim), 2)
        if any(_between(polynomials[dim], *pair) for pair in rivals):
            kept.remove(dim)
    return kept


def _shifts(required: Sequence[Cond]) -> Iterator[dict[Symbol, Dim]]:
    """`total >= past + seq` makes `total` stand for its excess; and so on for each lower bound."""
    pending = [part for condition in required for part in parts_of(nodes.All, condition)]
    bounds = [arguments(part)[0] for part in pending if isinstance(part, nodes.NonNegative)]
    bounds.sort(key=lambda bound: -len(d.symbols_in(bound)))
    while bounds:
        bound = bounds.pop(0)
        rising = [(m, c) for m, c in terms(bound).items() if c > 0]
        if len(rising) == 1 and rising[0][1] == 1 and len(rising[0][0]) == 1:
            symbol = rising[0][0][0]
            least = d.sub(symbol, bound)
            if isinstance(symbol, Symbol) and symbol not in d.symbols_in(least):
                yield (shift := {symbol: d.add(symbol, least)})
                bounds = [d.substitute(other, shift) for other in bounds]


def _between(candidate: Terms, a: Terms, b: Terms) -> bool:
    """Whether some weighted mean of `a` and `b` covers the candidate, term by term."""
    low, high = Fraction(0), Fraction(1)
    for monomial in {**candidate, **a, **b}:
        slope = a.get(monomial, 0) - b.get(monomial, 0)
        short = candidate.get(monomial, 0) - b.get(monomial, 0)
        if any(interval(atom)[0] < 0 for atom in monomial) or (not slope and short > 0):
            return False
        if slope > 0:
            low = max(low, Fraction(short, slope))
        elif slope < 0:
            high = min(high, Fraction(short, slope))
    return low <= high
