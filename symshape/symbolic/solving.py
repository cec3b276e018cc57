"""The exact set of sizes that some conditions on one symbol leave, in its plainest form.

A formula that multiplies and divides its symbol only by numbers grows, from some size on, by a
fixed amount each period. A finite table therefore decides such conditions for every size.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import terms

_LONGEST_TABLE = 8192
_MOST_CASES = 4  # sizes or remainders that are listed one by one


class _Irregular(Exception):
    """No table of a reasonable length decides the conditions."""


class _Rhythm(NamedTuple):
    start: int
    period: int


class ValidSizes(NamedTuple):
    """Whether each small size is valid. Past the `table`, those with these `remainders` are."""

    table: list[bool]
    step: int
    remainders: frozenset[int]


def valid_sizes(symbol: Symbol, conditions: Sequence[Cond]) -> ValidSizes | None:
    """None if no table of a reasonable length decides the conditions."""
    try:
        start, period = _joint(_rhythm(condition, symbol) for condition in conditions)
    except _Irregular:
        return None
    table = [
        all(d.evaluate(condition, {symbol: size}) for condition in conditions)
        for size in range(start + period)
    ]
    tail = table[start:]
    step = next(p for p in range(1, period + 1) if tail == tail[:p] * (period // p))
    return ValidSizes(
        table, step, frozenset(size % step for size in range(start, start + step) if table[size])
    )


def solve(symbol: Symbol, conditions: Sequence[Cond]) -> Cond | None:
    """One plain condition that holds exactly where all of these do, or None."""
    if (found := valid_sizes(symbol, conditions)) is None:
        return None
    table, step, remainders = found
    if not remainders:
        return _finite(symbol, [size for size, valid in enumerate(table) if valid])
    misfits = [size for size, valid in enumerate(table) if valid != (size % step in remainders)]
    holes = [size for size in misfits if not table[size]]
    low = next(size for size, valid in enumerate(table) if valid and size % step in remainders)
    extras, late_holes = [s for s in misfits if table[s]], [s for s in holes if s > low]
    pattern = _remainders(symbol, step, remainders)
    if pattern is None or len(extras) + len(late_holes) > _MOST_CASES:
        return None
    bounds = [d.ge(symbol, low)] if len(holes) > len(late_holes) else []
    usual = d.all_of([pattern, *bounds, *(d.ne(symbol, size) for size in late_holes)])
    return d.any_of([usual, *(d.eq(symbol, size) for size in extras)])


def _finite(symbol: Symbol, sizes: list[int]) -> Cond | None:
    if len(sizes) > 1 and sizes == list(range(sizes[0], sizes[-1] + 1, sizes[1] - sizes[0])):
        step = sizes[1] - sizes[0]
        if step == 1 or len(sizes) > _MOST_CASES:
            spaced = d.eq(d.mod(symbol, step), sizes[0] % step)
            return d.all_of([d.ge(symbol, sizes[0]), d.le(symbol, sizes[-1]), spaced])
    return d.any_of(d.eq(symbol, size) for size in sizes) if len(sizes) <= _MOST_CASES else None


def _remainders(symbol: Symbol, step: int, allowed: frozenset[int]) -> Cond | None:
    remainder = d.mod(symbol, step)
    if len(allowed) == 1:
        return d.eq(remainder, min(allowed))
    if len(allowed) == step - 1:
        return d.ne(remainder, min(set(range(step)) - allowed))
    firsts = [r for r in allowed if (r - 1) % step not in allowed]
    if len(firsts) == 1:  # one run, which may wrap around
        return d.lt(d.mod(d.add(symbol, -firsts[0] % step), step), len(allowed))
    return d.any_of(d.eq(remainder, r) for r in allowed) if len(allowed) <= _MOST_CASES else None


def _joint(rhythms: Iterable[_Rhythm]) -> _Rhythm:
    starts, periods = zip(_Rhythm(0, 1), *rhythms, strict=True)
    start, period = max(starts), math.lcm(*periods)
    if start + period > _LONGEST_TABLE:
        raise _Irregular
    return _Rhythm(start, period)


def _rhythm(dim: Dim, symbol: Symbol) -> _Rhythm:
    if isinstance(dim, int) or dim.is_Symbol:
        return _Rhythm(0, 1)
    if not isinstance(dim, nodes.Function):
        if any(len(monomial) > 1 for monomial in terms(dim)):
            raise _Irregular
        return _joint(_rhythm(atom, symbol) for monomial in terms(dim) for atom in monomial)
    args = arguments(dim)
    inner = _joint(_rhythm(argument, symbol) for argument in args)
    if isinstance(dim, nodes.FloorDiv | nodes.Mod):
        if not isinstance(args[1], int):
            raise _Irregular
        return _joint([inner._replace(period=inner.period * abs(args[1]))])
    if isinstance(dim, nodes.Min | nodes.Max):
        compared: Iterable[Dim] = (d.sub(a, b) for a, b in combinations(args, 2))
    elif isinstance(dim, nodes.Broadcast):
        compared = (d.sub(argument, 1) for argument in args)
    else:
        compared = () if isinstance(dim, nodes.Select | nodes.All | nodes.AnyOf) else args
    return _joint([inner, *(_sign_settles(side, symbol, inner) for side in compared)])


def _sign_settles(dim: Dim, symbol: Symbol, rhythm: _Rhythm) -> _Rhythm:
    start, period = rhythm
    rounds = 0
    for size in range(start, start + period):
        value = d.evaluate(dim, {symbol: size})
        if growth := d.evaluate(dim, {symbol: size + period}) - value:
            rounds = max(rounds, -value // growth + 1)
    return _Rhythm(start + rounds * period, period)
