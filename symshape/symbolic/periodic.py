"""Exact answers on formulas in one symbol that divide it only by numbers.

Such a dim changes by a fixed amount each period, so a finite table decides it for every size:
`2*((h + 1)//2) == h` is `h % 2 == 0`, and `h + (-h) % 8` is `8*((h + 7)//8)`.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy
from numpy.typing import NDArray

from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments, memoized
from symshape.symbolic.dims.polynomial import terms

# For each remainder of a symbol by the length of this, whether the symbol may have it.
Remainders: TypeAlias = bytes
ANY_REMAINDER: Remainders = b"\1"

_LONGEST_PERIOD = 2048
_COMPARISON = nodes.IsZero | nodes.NonZero | nodes.NonNegative


class Pattern(NamedTuple):
    """A dim's values over its first period, and what each further period adds."""

    symbol: Symbol
    values: NDArray[Any]
    growth: int

    @property
    def slope(self) -> Fraction:
        return Fraction(self.growth, len(self.values))

    def at(self, sizes: NDArray[Any]) -> NDArray[Any]:
        period = len(self.values)
        found: NDArray[Any] = (
            self.values[sizes % period] + (sizes // period).astype(object) * self.growth
        )
        return found


def _period(dim: Dim) -> int | None:
    """A step at which the dim is linear in its symbol, from wherever it starts."""
    if isinstance(dim, _COMPARISON):
        tested = pattern_of(arguments(dim)[0])
        return None if tested is None or tested.growth else len(tested.values)
    period = 1
    for atom, *more in (monomial for monomial in terms(dim) if monomial):
        args = arguments(atom)
        divides = isinstance(atom, nodes.FloorDiv | nodes.Mod) and isinstance(args[1], int)
        if more or not (atom.is_Symbol or divides or isinstance(atom, nodes.Select)):
            return None
        for arg in args:
            if (inner := _period(arg)) is None:
                return None
            period = math.lcm(period, inner * (args[1] if divides else 1))
    return period


def _values(dim: Dim, sizes: NDArray[Any]) -> Any:
    if isinstance(dim, int):
        return np.full(len(sizes), dim, object)
    if dim.is_Symbol:
        return sizes
    if not isinstance(dim, nodes.Function):
        return sum(c * _values(m[0] if m else 1, sizes) for m, c in terms(dim).items())
    first, *rest = arguments(dim)
    if isinstance(dim, nodes.Select):
        return np.where(*(_values(arg, sizes) for arg in arguments(dim)))
    return type(dim).compute(_values(first, sizes), *rest)


@memoized
def pattern_of(dim: Dim) -> Pattern | None:
    period = _period(dim) if len(d.symbols_in(dim)) == 1 else None
    if period is None or period > _LONGEST_PERIOD:
        return None
    first, second = _values(dim, np.arange(2 * period, dtype=object)).reshape(2, period)
    growth, *others = set(second - first)
    return None if others else Pattern(next(iter(d.symbols_in(dim))), first, growth)


def _sizes(period: int, allowed: Remainders) -> tuple[NDArray[Any], int]:
    """The allowed sizes in one period common to both, and that period."""
    common = math.lcm(period, len(allowed))
    if common > _LONGEST_PERIOD:
        return np.arange(period), period
    return np.flatnonzero(np.resize(np.frombuffer(allowed, bool), common)), common


@memoized
def _test(comparison: sympy.Expr) -> Any:
    """What the comparison asks of its argument, for a number or an array of them."""
    assert isinstance(comparison, nodes.Condition)
    return type(comparison).compute


def narrowed(allowed: Remainders, fact: sympy.Expr) -> Remainders:
    """The remainders that are left once a fact holds too."""
    pattern = pattern_of(arguments(fact)[0]) if isinstance(fact, _COMPARISON) else None
    if pattern is None or pattern.growth:
        return allowed
    sizes, period = _sizes(len(pattern.values), allowed)
    if period % len(allowed):
        return allowed
    table = np.zeros(period, bool)
    table[sizes] = _test(fact)(pattern.at(sizes))
    return table.tobytes()


@memoized
def solve(comparison: sympy.Expr, allowed: Remainders = ANY_REMAINDER) -> Cond:
    """A plainer form of `e == 0`, `e != 0` or `e >= 0`, or else the same."""
    pattern = pattern_of(arguments(comparison)[0])
    if pattern is None or len(pattern.values) == 1:
        return comparison
    period, growth = len(pattern.values), pattern.growth
    holds = _test(comparison)
    periods = max(map(abs, pattern.values)) // abs(growth) + 2 if growth else 1
    if periods * period > 16 * _LONGEST_PERIOD:
        return comparison
    table = holds(pattern.at(np.arange(periods * period))).tolist()
    possible = table if growth else holds(pattern.at(_sizes(period, allowed)[0])).tolist()
    if all(possible) or not any(possible):
        return all(possible)
    describe = _as_range if growth else as_remainder
    if (solved := describe(pattern.symbol, table)) is not None:
        return solved
    opposite = describe(pattern.symbol, [not truth for truth in table])
    return comparison if opposite is None else d.negate(opposite)


def _as_range(symbol: Symbol, table: list[bool]) -> Cond | None:
    """The table's last entry holds for all larger sizes too."""
    first, count = table.index(True), sum(table)
    if not all(table[first : first + count]):
        return None
    if count == 1 and not table[-1]:
        return d.eq(symbol, first)
    return d.all_of([d.ge(symbol, first), table[-1] or d.lt(symbol, first + count)])


def as_remainder(symbol: Symbol, table: list[bool] | Remainders) -> Cond | None:
    """`symbol % step == first`, if the table says no more and no less."""
    first, step = table.index(True), len(table) // sum(table)
    if len(table) % step or list(table) != [size % step == first for size in range(len(table))]:
        return None
    return d.eq(d.mod(symbol, step), first)


@memoized
def plainest(dim: sympy.Expr, allowed: Remainders) -> Dim:
    """The dim as a line, one quotient or one remainder, where that is no longer than it."""
    pattern = pattern_of(dim)
    if pattern is None or len(pattern.values) == 1:
        return dim
    sizes, period = _sizes(len(pattern.values), allowed)
    fit = _as_quotient if pattern.growth else _as_sawtooth
    found = fit(pattern, sizes.astype(object), pattern.at(sizes), period)
    return found if found is not None and d.size(found) <= d.size(dim) else dim


def _as_quotient(
    pattern: Pattern, sizes: NDArray[Any], values: NDArray[Any], period: int
) -> Dim | None:
    """`scale*((symbol + shift)//step) + rest`, with the least step that fits."""
    rise, run = pattern.slope.as_integer_ratio()
    for step in (step for step in range(run, period + 1, run) if period % step == 0):
        scale = rise * step // run
        rest = values[0] % scale
        if ((values - rest) % scale).any():
            continue
        shifts = (values - rest) // scale * step - sizes
        low, high = shifts.max(), shifts.min() + step - 1
        if low <= high:  # where several shifts fit, prefer rounding down, then rounding up
            shift = min(range(low, high + 1), key=lambda x: (x % step > 0, -(x % step)))
            return d.add(d.mul(scale, d.floordiv(d.add(pattern.symbol, shift), step)), rest)
    return None


def _as_sawtooth(
    pattern: Pattern, sizes: NDArray[Any], values: NDArray[Any], period: int
) -> Dim | None:
    """`(shift + symbol) % step + least`, or the same with the symbol taken away."""
    least, step = values.min(), values.max() - values.min() + 1
    for sign in (1, -1) if period % step == 0 else ():
        shift = values[0] - least - sign * sizes[0]
        if ((sign * sizes + shift) % step + least == values).all():
            return d.add(d.mod(d.add(d.mul(sign, pattern.symbol), shift), step), least)
    return None
