"""The normal form: an expanded integer polynomial whose atoms are symbols and function calls."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cmp_to_key
from typing import TypeAlias

import sympy

from symshape.base import limits
from symshape.symbolic.dims.expressions import (
    Dim,
    arguments,
    memoized,
    order_key,
    too_large,
    within_limits,
)

Monomial: TypeAlias = tuple[sympy.Expr, ...]  # sorted atoms, repeated for powers; () is 1
Terms: TypeAlias = Mapping[Monomial, int]


@memoized
def terms(dim: Dim) -> Terms:
    """The coefficient of each monomial, in `monomial_key` order. Do not change the result."""
    if isinstance(dim, int):
        return {(): int(dim)} if dim else {}
    result: Terms
    if dim.is_Add:
        result = {}
        for part in arguments(dim):
            result = add_terms(result, terms(part))
    elif dim.is_Mul or dim.is_Pow:
        result = {(): 1}
        for factor in arguments(dim) if dim.is_Mul else [dim.base] * int(dim.exp):
            result = multiply_terms(result, terms(factor))
    else:
        result = {(dim,): 1}
    return dict(sorted(result.items(), key=lambda term: monomial_key(term[0])))


@memoized
def monomial_key(monomial: Monomial) -> tuple[int, list[tuple[int, str]]]:
    """Highest degree first, so the constant comes last."""
    return -len(monomial), [order_key(atom) for atom in monomial]


def from_terms(polynomial: Terms) -> Dim:
    return _from_items(frozenset(term for term in polynomial.items() if term[1]))


@memoized
def _from_items(items: frozenset[tuple[Monomial, int]]) -> Dim:
    if any(coefficient.bit_length() > limits.INTEGER_BITS for _, coefficient in items):
        raise too_large()
    if sum(len(monomial) for monomial, _ in items) > limits.FORMULA_SIZE:
        raise too_large()
    if not any(monomial for monomial, _ in items):
        return sum(coefficient for _, coefficient in items)
    constant = sum(coefficient for monomial, coefficient in items if not monomial)
    products = [_product(*term) for term in items if term[0]]
    return within_limits(_joined(sympy.Add, constant, products))


_SYMPY_ORDER = cmp_to_key(memoized(sympy.Basic.compare))


def _joined(operation: type[sympy.Expr], number: int, parts: list[sympy.Expr]) -> sympy.Expr:
    """The very expression that sympy would make, without its costly search for simplifications."""
    parts.sort(key=_SYMPY_ORDER)
    if number != (operation is sympy.Mul):
        parts.insert(0, sympy.Integer(number))
    return parts[0] if len(parts) == 1 else operation._from_args(parts, is_commutative=True)


@memoized
def _product(monomial: Monomial, coefficient: int) -> sympy.Expr:
    powers = [
        atom if count == 1 else sympy.Pow(atom, count, evaluate=False)
        for atom, count in Counter(monomial).items()
    ]
    return _joined(sympy.Mul, coefficient, powers)


def add_terms(a: Terms, b: Terms, scale: int = 1) -> dict[Monomial, int]:
    result = dict(a)
    for monomial, coefficient in b.items():
        if value := result.get(monomial, 0) + scale * coefficient:
            result[monomial] = value
        else:
            result.pop(monomial, None)
    return result


def multiply_terms(a: Terms, b: Terms) -> dict[Monomial, int]:
    if len(a) * len(b) > 4 * limits.FORMULA_SIZE:
        raise too_large()
    result: dict[Monomial, int] = {}
    for left, p in a.items():
        for right, q in b.items():
            both = tuple(sorted(left + right, key=order_key)) if left and right else left or right
            result[both] = result.get(both, 0) + p * q
    return {monomial: c for monomial, c in result.items() if c}


@memoized
def add(a: Dim, b: Dim) -> Dim:
    return from_terms(add_terms(terms(a), terms(b)))


@memoized
def sub(a: Dim, b: Dim) -> Dim:
    return from_terms(add_terms(terms(a), terms(b), -1))


@memoized
def mul(a: Dim, b: Dim) -> Dim:
    return from_terms(multiply_terms(terms(a), terms(b)))


def neg(a: Dim) -> Dim:
    return sub(0, a)


def atoms(dim: Dim) -> Iterator[sympy.Expr]:
    """The atoms at the top level of a dim, each once."""
    return iter(dict.fromkeys(atom for monomial in terms(dim) for atom in monomial))


def split_constant(dim: Dim) -> tuple[Dim, int]:
    polynomial = terms(dim)
    if () not in polynomial:
        return dim, 0
    return from_terms({m: c for m, c in polynomial.items() if m}), polynomial[()]


def leading_coefficient(dim: Dim) -> int:
    return next(iter(terms(dim).values()), 0)


def content(dim: Dim) -> int:
    """The greatest common divisor of the coefficients, the constant aside."""
    return math.gcd(*(c for monomial, c in terms(dim).items() if monomial))


def divide_monomial(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


@memoized
def common_factor(dim: Dim) -> Monomial:
    """The atoms that every term has."""
    first, *others = terms(dim) or [()]
    shared: Monomial = ()
    for atom in first:
        if all(divide_monomial(other, (*shared, atom)) is not None for other in others):
            shared = (*shared, atom)
    return shared


@memoized
def linear_in(dim: Dim, atom: sympy.Expr) -> tuple[Dim, Dim] | None:
    """`(a, b)` such that `dim == a*atom + b`, unless the atom is raised to a power."""
    slope, rest = {}, {}
    for monomial, coefficient in terms(dim).items():
        cofactor = divide_monomial(monomial, (atom,))
        if cofactor is None:
            rest[monomial] = coefficient
        elif atom in cofactor:
            return None
        else:
            slope[cofactor] = coefficient
    return from_terms(slope), from_terms(rest)


@memoized
def divide_exactly(dim: Dim, divisor: Dim) -> Dim | None:
    """The polynomial `q` with `q*divisor == dim`, if there is one."""
    if divisor == 0:
        return None
    rest, quotient = terms(dim), {}
    head, head_coefficient = next(iter(terms(divisor).items()))
    while rest:
        monomial = min(rest, key=monomial_key)
        factor = divide_monomial(monomial, head)
        if factor is None or rest[monomial] % head_coefficient:
            return None
        quotient[factor] = rest[monomial] // head_coefficient
        rest = add_terms(rest, multiply_terms({factor: quotient[factor]}, terms(divisor)), -1)
    return from_terms(quotient)
