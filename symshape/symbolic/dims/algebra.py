"""Arithmetic on dims. Each rewrite here holds for all sizes; `infer.facts` does the rest."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from functools import reduce

from symshape.symbolic.dims.expressions import Dim, arguments, memoized, order_key
from symshape.symbolic.dims.intervals import interval
from symshape.symbolic.dims.nodes import FloorDiv, Max, Min, Mod, make
from symshape.symbolic.dims.polynomial import (
    Monomial,
    add,
    add_terms,
    atoms,
    content,
    divide_exactly,
    from_terms,
    leading_coefficient,
    linear_in,
    mul,
    neg,
    split_constant,
    sub,
    terms,
)


def total(dims: Iterable[Dim]) -> Dim:
    result: Counter[Monomial] = Counter()
    for dim in dims:
        result.update(terms(dim))
    return from_terms(result)


def prod(dims: Iterable[Dim]) -> Dim:
    one: Dim = 1
    return reduce(mul, dims, one)


@memoized
def floordiv(a: Dim, b: Dim) -> Dim:
    """Python's `a // b`. The caller sees to it that `b` is not 0."""
    if isinstance(b, int):
        if isinstance(a, int) or b == 0:
            return FloorDiv.compute(a, b)
        return _floordiv_by_number(a, b) if b > 0 else _floordiv_by_number(neg(a), -b)
    if (quotient := divide_exactly(a, b)) is not None:
        return quotient
    return make(FloorDiv, *_in_lowest_terms(a, b)[1:])


def _in_lowest_terms(a: Dim, b: Dim) -> tuple[int, Dim, Dim]:
    """The greatest number that divides every coefficient of both, and the two divided by it."""
    common = math.gcd(*terms(a).values(), *terms(b).values())
    a, b = (from_terms({m: c // common for m, c in terms(side).items()}) for side in (a, b))
    return common, a, b


def _floordiv_by_number(a: Dim, divisor: int) -> Dim:
    whole = {m: c // divisor for m, c in terms(a).items() if not m or c % divisor == 0}
    rest = from_terms(add_terms(terms(a), whole, -divisor))
    return add(from_terms(whole), _proper_quotient(rest, divisor))


def _proper_quotient(a: Dim, divisor: int) -> Dim:
    """`a // divisor`, where no term of `a` is a multiple and its constant is a remainder."""
    low, high = interval(a)
    if math.isfinite(low) and math.isfinite(high) and low // divisor == high // divisor:
        return int(low // divisor)
    if leading_coefficient(a) < 0:
        return neg(floordiv(sub(divisor - 1, a), divisor))
    if (common := math.gcd(content(a), divisor)) > 1:
        return floordiv(
            from_terms({m: c // common for m, c in terms(a).items()}), divisor // common
        )
    for atom in atoms(a):
        if isinstance(atom, FloorDiv) and (line := linear_in(a, atom)) and line[0] == 1:
            inner, step = arguments(atom)
            if isinstance(step, int):  # (x//p + r)//q == (x + p*r)//(p*q): strides stack
                return floordiv(add(inner, mul(step, line[1])), step * divisor)
    return make(FloorDiv, a, divisor)


def ceildiv(a: Dim, b: Dim) -> Dim:
    """`a / b` rounded up, for positive `b`."""
    if (quotient := divide_exactly(a, b)) is not None:
        return quotient
    return floordiv(add(a, sub(b, 1)), b)


@memoized
def mod(a: Dim, b: Dim) -> Dim:
    """Python's `a % b`. The caller sees to it that `b` is not 0."""
    if not isinstance(b, int):
        common, top, bottom = _in_lowest_terms(a, b)
        return 0 if divide_exactly(a, b) is not None else mul(common, make(Mod, top, bottom))
    if isinstance(a, int) or b == 0:
        return Mod.compute(a, b)
    if b < 0:
        return neg(mod(neg(a), -b))
    a = from_terms({m: c % b if not m or abs(c) >= b else c for m, c in terms(a).items()})
    for atom in atoms(a):
        if isinstance(atom, Mod) and (line := linear_in(a, atom)):
            inner, period = arguments(atom)
            if isinstance(period, int) and period % b == 0:
                return mod(add(mul(line[0], inner), line[1]), b)
    if isinstance(quotient := floordiv(a, b), int):
        return sub(a, quotient * b)
    if (common := math.gcd(content(a), b)) > 1:
        reduced = from_terms({m: c // common for m, c in terms(a).items()})
        return add(mul(common, mod(reduced, b // common)), split_constant(a)[1] % common)
    return make(Mod, a, b)


def minimum(*dims: Dim) -> Dim:
    return _extreme(Min, dims)


def maximum(*dims: Dim) -> Dim:
    return _extreme(Max, dims)


@memoized
def _extreme(kind: type[Min | Max], dims: tuple[Dim, ...]) -> Dim:
    sign = 1 if kind is Max else -1
    candidates = sorted({part for dim in dims for part in _flatten(kind, dim)}, key=order_key)
    kept: list[Dim] = []
    for dim in candidates:
        if not any(interval(mul(sign, sub(other, dim)))[0] >= 0 for other in kept):
            kept = [other for other in kept if interval(mul(sign, sub(dim, other)))[0] < 0]
            kept.append(dim)
    return kept[0] if len(kept) == 1 else make(kind, *kept)


def _flatten(kind: type[Min | Max], dim: Dim) -> list[Dim]:
    """The arguments that `dim` adds to a min or max: `min(a, b) + 1` adds `a + 1` and `b + 1`."""
    inner = [atom for atom in atoms(dim) if isinstance(atom, Min | Max)]
    if len(inner) == 1 and (line := linear_in(dim, inner[0])):
        slope, rest = line
        if isinstance(slope, int) and (slope > 0) == isinstance(inner[0], kind):
            shifted = (add(mul(slope, arg), rest) for arg in arguments(inner[0]))
            return [part for arg in shifted for part in _flatten(kind, arg)]
    return [dim]
