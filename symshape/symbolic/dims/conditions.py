"""Conditions on dims, and the dims that depend on one.

Every comparison becomes `e == 0`, `e != 0` or `e >= 0`, and negation is pushed down to those.
"""

from __future__ import annotations

from collections.abc import Iterable

from symshape.symbolic.dims.expressions import Cond, Dim, arguments, memoized, order_key
from symshape.symbolic.dims.intervals import interval
from symshape.symbolic.dims.nodes import (
    All,
    AnyOf,
    Broadcast,
    FloorDiv,
    IsZero,
    Max,
    Min,
    NonNegative,
    NonZero,
    Select,
    divisors,
    make,
)
from symshape.symbolic.dims.polynomial import (
    add,
    atoms,
    common_factor,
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


def eq(a: Dim, b: Dim) -> Cond:
    return a is b or is_zero(sub(a, b))


@memoized
def ne(a: Dim, b: Dim) -> Cond:
    return negate(eq(a, b))


@memoized
def ge(a: Dim, b: Dim) -> Cond:
    return non_negative(sub(a, b))


@memoized
def gt(a: Dim, b: Dim) -> Cond:
    return ge(a, add(b, 1))


def le(a: Dim, b: Dim) -> Cond:
    return ge(b, a)


def lt(a: Dim, b: Dim) -> Cond:
    return gt(b, a)


def implies(premise: Cond, conclusion: Cond) -> Cond:
    return any_of([negate(premise), conclusion])


def _factors(dim: Dim) -> list[Dim]:
    """`dim` as a product, as far as its terms share atoms."""
    shared = common_factor(dim)
    rest = divide_exactly(dim, from_terms({shared: 1}))
    assert rest is not None
    return [*shared, *([] if rest == 1 else [rest])]


@memoized
def is_zero(dim: Dim) -> Cond:
    low, high = interval(dim)
    if low > 0 or high < 0 or low == high:
        return low == high == 0
    step = content(dim) if leading_coefficient(dim) > 0 else -content(dim)
    if split_constant(dim)[1] % step:
        return False
    dim = from_terms({m: c // step for m, c in terms(dim).items()})
    if len(factors := _factors(dim)) > 1:
        return any_of(map(is_zero, factors))
    low, high = interval(dim)
    if 0 in (low, high) and any(isinstance(atom, FloorDiv | Min | Max) for atom in atoms(dim)):
        return non_negative(neg(dim) if low == 0 else dim)
    return make(IsZero, dim)


@memoized
def non_negative(dim: Dim) -> Cond:
    low, high = interval(dim)
    if low >= 0 or high < 0:
        return low >= 0
    step = content(dim)
    dim = from_terms({m: c // step for m, c in terms(dim).items()})
    variable, constant = split_constant(dim)
    if constant == -1 and len(factors := _factors(variable)) > 1:  # a product is at least 1
        if all(interval(factor)[0] >= 0 for factor in factors):
            return all_of(ge(factor, 1) for factor in factors)
    elif constant == 0 and interval(dim)[1] == 0:
        plain = not any(isinstance(atom, FloorDiv | Min | Max) for atom in atoms(dim))
        if plain or sum(not isinstance(factor, int) for factor in _factors(dim)) > 1:
            return is_zero(dim)
    functions = [atom for atom in atoms(dim) if not atom.is_Symbol]
    if len(functions) == 1 and (line := linear_in(dim, functions[0])) and isinstance(line[0], int):
        atom, (slope, rest) = functions[0], line
        if isinstance(atom, Min | Max):
            cases = [non_negative(add(mul(slope, arg), rest)) for arg in arguments(atom)]
            return all_of(cases) if (slope > 0) == isinstance(atom, Min) else any_of(cases)
        if isinstance(atom, FloorDiv) and slope in (1, -1):
            inner, divisor = arguments(atom)
            if isinstance(divisor, int):
                if slope == 1:
                    return ge(inner, mul(-divisor, rest))
                return lt(inner, mul(divisor, add(rest, 1)))
    return make(NonNegative, dim)


@memoized
def negate(condition: Cond) -> Cond:
    if isinstance(condition, int):
        return not condition
    args = arguments(condition)
    if isinstance(condition, All):
        return any_of(map(negate, args))
    if isinstance(condition, AnyOf):
        return all_of(map(negate, args))
    if isinstance(condition, NonNegative):
        return lt(args[0], 0)
    if isinstance(condition, NonZero):
        return is_zero(args[0])
    return ge(args[0], 1) if interval(args[0])[0] >= 0 else make(NonZero, args[0])


def all_of(conditions: Iterable[Cond]) -> Cond:
    return _junction(All, tuple(conditions))


def any_of(conditions: Iterable[Cond]) -> Cond:
    return _junction(AnyOf, tuple(conditions))


def parts_of(kind: type[All | AnyOf | Broadcast], node: Dim) -> tuple[Dim, ...]:
    """The arguments of a call of `kind`; anything else is its own one part."""
    return arguments(node) if isinstance(node, kind) else (node,)


@memoized
def _junction(kind: type[All | AnyOf], conditions: tuple[Cond, ...]) -> Cond:
    decisive, dual = (True, All) if kind is AnyOf else (False, AnyOf)
    parts: set[Cond] = set()
    for condition in conditions:
        if not isinstance(condition, int):
            parts.update(parts_of(kind, condition))
        elif bool(condition) == decisive:
            return decisive
    if any(not isinstance(part, dual) and negate(part) in parts for part in parts):
        return decisive
    if (fused := _fused(kind, parts)) is not None:
        return _junction(kind, fused)
    groups = {part: set(parts_of(dual, part)) for part in parts}
    kept = [p for p in parts if not any(group < groups[p] for group in groups.values())]
    if len(kept) <= 1:
        return kept[0] if kept else not decisive
    # A part that divides comes after those that may guard it.
    return make(kind, *sorted(kept, key=lambda part: (bool(divisors(part)), order_key(part))))


def _fused(kind: type[All | AnyOf], parts: set[Cond]) -> tuple[Cond, ...] | None:
    """`e == 0 or e >= 1` is `e >= 0`, and `e != 0 and e >= 0` is `e >= 1`."""
    test, before, after = (IsZero, 1, 0) if kind is AnyOf else (NonZero, 0, 1)
    for part in sorted((part for part in parts if isinstance(part, test)), key=order_key):
        for side in (arguments(part)[0], neg(arguments(part)[0])):
            other, both = ge(side, before), ge(side, after)
            if isinstance(other, NonNegative) and other in parts and isinstance(both, NonNegative):
                return (*(parts - {part, other}), both)
    return None


@memoized
def select(condition: Cond, a: Dim, b: Dim) -> Dim:
    """`a if condition else b`."""
    if isinstance(condition, int):
        return a if condition else b
    if a == b:
        return a
    if isinstance(condition, NonZero) or isinstance(negate(condition), IsZero):
        condition, a, b = negate(condition), b, a
    if condition == eq(a, b):
        return b
    if condition == eq(b, 1):
        return broadcast(b, a)
    if condition == ne(a, 1):
        return broadcast(a, b)
    return make(Select, condition, a, b)


@memoized
def broadcast(*dims: Dim) -> Dim:
    """`b if a == 1 else a`, from left to right. It is not `max`: 0 against 1 gives 0."""
    kept: list[Dim] = []
    for dim in (part for each in dims for part in parts_of(Broadcast, each)):
        if dim != 1 and dim not in kept:
            kept.append(dim)
            if eq(dim, 1) is False:
                break
    if len(kept) <= 1:
        return kept[0] if kept else 1
    return make(Broadcast, *kept)
