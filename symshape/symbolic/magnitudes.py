"""How large a formula gets, which decides whether it survives a float or a fixed-width integer."""

from __future__ import annotations

import math
from typing import TypeAlias

import sympy

from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol, intervals, nodes
from symshape.symbolic.dims.expressions import arguments, memoized
from symshape.symbolic.dims.intervals import Interval
from symshape.symbolic.dims.polynomial import atoms, from_terms, terms
from symshape.symbolic.knowledge import Knowledge

ORDINARY = 1 << 20  # every stated formula holds up to this size
LARGE = 1 << 28  # and up to this one, unless a size passes through a float or int32
POSSIBLE = 1 << 40  # no memory holds more
_HUGE = 1 << 60  # a number that stands for "no bound", as INT64_MAX does

# Sets of symbols whose product is itself a size, as an input's dims are. None is all symbols.
Factors: TypeAlias = frozenset[frozenset[Symbol]] | None


@memoized
def reach(dim: Dim, largest: int, factors: Factors = None) -> Interval:
    """The values of a dim while no size is above `largest`."""
    low: float = 0
    high: float = 0
    for monomial, coefficient in terms(dim).items():
        term = from_terms({monomial: coefficient})
        symbols = d.symbols_in(term)
        if len(monomial) > 1 and (factors is None or any(symbols <= each for each in factors)):
            corners = [_reach_with_one_large(term, symbol, largest) for symbol in symbols]
        else:
            corners = [intervals.of_polynomial(term, lambda a: _of_atom(a, largest, factors))]
        lows, highs = zip(*corners, strict=True)
        low, high = low + min(lows), high + max(highs)
    return low, high


def _of_atom(atom: sympy.Expr, largest: int, factors: Factors) -> Interval:
    if atom.is_Symbol:
        return 0, largest
    return intervals.of_function(atom, lambda dim: reach(dim, largest, factors))


@memoized
def _reach_with_one_large(dim: Dim, large: Symbol, largest: int) -> Interval:
    def of_atom(atom: sympy.Expr) -> Interval:
        if atom.is_Symbol:
            return 0, largest if atom == large else 1
        return intervals.of_function(atom, lambda arg: _reach_with_one_large(arg, large, largest))

    return intervals.of_polynomial(dim, of_atom)


@memoized
def has_huge_number(dim: Dim) -> bool:
    if isinstance(dim, int):
        return abs(dim) >= _HUGE
    return any(map(has_huge_number, arguments(dim)))


def without_huge_numbers(facts: Knowledge, call: sympy.Expr) -> Dim:
    """A function or comparison in the light of no size being huge: `min(n, INT64_MAX)` is `n`."""
    if isinstance(call, nodes.Select | nodes.Broadcast | nodes.All | nodes.AnyOf):
        return call
    args = arguments(call)
    choices = (atom for arg in args for atom in atoms(arg) if isinstance(atom, nodes.Select))
    ends = [reach(arg, POSSIBLE) for arg in args]
    if isinstance(call, nodes.Min | nodes.Max):
        least = isinstance(call, nodes.Min)
        kept = [
            arg
            for arg, (low, high) in zip(args, ends, strict=True)
            if not any(top < low if least else high < bottom for bottom, top in ends)
        ]
        if len(kept) < len(args):
            return (d.minimum if least else d.maximum)(*kept)
    elif isinstance(call, nodes.Condition):
        low, high = ends[0]
        if low > 0 or high < 0 or (low == 0 and isinstance(call, nodes.NonNegative)):
            return type(call).compute(low)
    elif (quotient := _small_quotient(*args)) is not None:
        top, bottom = args
        if isinstance(call, nodes.FloorDiv):
            return quotient
        if isinstance(quotient, int):
            return d.sub(top, d.mul(quotient, bottom))
    if (choice := next(choices, None)) is None or not facts.budget.spend(d.size(call)):
        return call
    test, *branches = arguments(choice)
    then, otherwise = (facts.simplify(d.substitute(call, {choice: x})) for x in branches)
    if d.is_condition(call):
        return d.any_of([d.all_of([test, then]), d.all_of([d.negate(test), otherwise])])
    return d.select(test, then, otherwise)


def _small_quotient(top: Dim, bottom: Dim) -> Dim | None:
    """`top // bottom` for a huge `bottom`, which leaves it two values at most."""
    low, high = reach(top, POSSIBLE)
    if not isinstance(bottom, int) or bottom < _HUGE or not math.isfinite(high - low):
        return None
    least, most = int(low) // bottom, int(high) // bottom
    return d.select(d.ge(top, most * bottom), most, least) if most - least <= 1 else None
