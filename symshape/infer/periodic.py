"""Exact solutions of comparisons in one symbol that divide it only by numbers.

Such a dim changes by a fixed amount each period, so a finite table decides it for every size:
`2*((h + 1)//2) == h` is `h % 2 == 0`.
"""

from __future__ import annotations

import math

import sympy

from symshape.ir import dims as d
from symshape.ir.dims import Cond, Dim, Symbol, nodes
from symshape.ir.dims.nodes import arguments, memoized
from symshape.ir.dims.polynomial import terms

_LONGEST_TABLE = 2048


def _period(dim: Dim) -> int | None:
    period = 1
    for atom, *more in (monomial for monomial in terms(dim) if monomial):
        if more:
            return None
        if not atom.is_Symbol:
            if not isinstance(atom, nodes.FloorDiv | nodes.Mod):
                return None
            top, bottom = arguments(atom)
            if not isinstance(bottom, int) or (inner := _period(top)) is None:
                return None
            period = math.lcm(period, inner * bottom)
    return period


@memoized
def solve(comparison: sympy.Expr) -> Cond:
    """A plainer form of `e == 0`, `e != 0` or `e >= 0`, or else the same."""
    dim = arguments(comparison)[0]
    symbols = d.symbols_in(dim)
    period = _period(dim) if len(symbols) == 1 else None
    if period is None or not 1 < period <= _LONGEST_TABLE:
        return comparison
    (symbol,) = symbols
    values = [d.evaluate(dim, {symbol: size}) for size in range(period + 1)]
    growth = values.pop() - values[0]
    periods = max(map(abs, values)) // abs(growth) + 2 if growth else 1
    if periods * period > 16 * _LONGEST_TABLE:
        return comparison
    holds = type(comparison).compute
    table = [holds(value + k * growth) for k in range(periods) for value in values]
    if all(table) or not any(table):
        return bool(table[0])
    describe = _as_range if growth else _as_remainder
    if (solved := describe(symbol, table)) is not None:
        return solved
    opposite = describe(symbol, [not truth for truth in table])
    return comparison if opposite is None else d.negate(opposite)


def _as_range(symbol: Symbol, table: list[bool]) -> Cond | None:
    """The table's last entry holds for all larger sizes too."""
    first, count = table.index(True), sum(table)
    if not all(table[first : first + count]):
        return None
    if count == 1 and not table[-1]:
        return d.eq(symbol, first)
    return d.all_of([d.ge(symbol, first), table[-1] or d.lt(symbol, first + count)])


def _as_remainder(symbol: Symbol, table: list[bool]) -> Cond | None:
    first, step = table.index(True), len(table) // sum(table)
    if len(table) % step or table != [size % step == first for size in range(len(table))]:
        return None
    return d.eq(d.mod(symbol, step), first)
