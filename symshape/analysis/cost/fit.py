"""The largest size at which some conditions hold. They need not be monotonic in it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

from symshape.base.errors import Error, LimitError
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import terms

LARGEST = 2**63 - 1
_MOST_STEPS = 20_000
_UNITS = {"": 1} | {
    prefix + binary: (1024 if binary else 1000) ** power
    for power, prefix in enumerate("kmgtp", 1)
    for binary in ("", "i")
}
_Range: TypeAlias = tuple[int, int]  # a condition's is within (0, 1)


def parse_bytes(memory: int | str) -> int:
    """A number of bytes, from `2GiB`, `1.5 GB` or `4096`."""
    match = re.fullmatch(r"\s*(\d{1,30}(?:\.\d{1,30})?)\s*([kmgtp]i?|)b?\s*", str(memory).lower())
    if match is None:
        raise Error(f"{memory!r} is no amount of memory: write it as 2GiB, 1.5GB or 4096")
    return math.floor(Fraction(match[1]) * _UNITS[match[2]])


def _product(a: _Range, b: _Range) -> _Range:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def _division(function: type, top: _Range, bottom: _Range) -> _Range:
    if bottom[0] <= 0:
        reach = max(map(abs, top if function is nodes.FloorDiv else bottom))
        return (0 if min(top[0], bottom[0]) >= 0 else -reach), reach
    corners = [a // b for a in top for b in bottom]
    if function is nodes.FloorDiv:
        return min(corners), max(corners)
    if bottom[0] == bottom[1] and len(set(corners)) == 1:
        return top[0] % bottom[0], top[1] % bottom[0]
    return 0, bottom[1] - 1


def _range(dim: Dim, sizes: Mapping[Symbol, _Range]) -> _Range:
    """Bounds that close in on the value as the ranges of the symbols narrow."""
    if isinstance(dim, int):
        return dim, dim
    if isinstance(dim, Symbol):
        return sizes.get(dim, (0, LARGEST))
    if not isinstance(dim, nodes.Function):
        low = high = 0
        for monomial, coefficient in terms(dim).items():
            term = coefficient, coefficient
            for atom in monomial:
                term = _product(term, _range(atom, sizes))
            low, high = low + term[0], high + term[1]
        return low, high
    args = [_range(arg, sizes) for arg in arguments(dim)]
    lows, highs = zip(*args, strict=True)
    compute = type(dim).compute
    monotonic = nodes.Min | nodes.Max | nodes.All | nodes.AnyOf | nodes.NonNegative
    if lows == highs or isinstance(dim, monotonic):
        return int(compute(*lows)), int(compute(*highs))
    if isinstance(dim, nodes.FloorDiv | nodes.Mod):
        return _division(type(dim), *args)
    if isinstance(dim, nodes.IsZero | nodes.NonZero):
        truth = int(isinstance(dim, nodes.NonZero))
        return (0, 1) if lows[0] <= 0 <= highs[0] else (truth, truth)
    if isinstance(dim, nodes.Broadcast):
        return (min(lows), max(highs)) if lows[0] <= 1 <= highs[0] else args[0]
    if lows[0] == highs[0]:
        return args[1] if lows[0] else args[2]
    return min(lows[1:]), max(highs[1:])


def largest(symbol: Symbol, conditions: Sequence[Cond]) -> int | None:
    """Halve the range, upper half first, and drop each part where a condition is surely false."""
    pending = [(0, LARGEST)]
    for _ in range(_MOST_STEPS):
        if not pending:
            return None
        low, high = pending.pop()
        if all(_range(condition, {symbol: (low, high)})[1] for condition in conditions):
            if low == high:
                return low
            middle = (low + high) // 2
            pending += [(low, middle), (middle + 1, high)]
    raise LimitError(f"the search for {d.show(symbol)} passed its limit of {_MOST_STEPS} steps")
