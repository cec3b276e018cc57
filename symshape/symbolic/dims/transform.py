"""Walks over a dim: rebuilding, substitution and evaluation."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy
from sympy.logic.boolalg import BooleanAtom

from symshape.base import limits
from symshape.base.errors import Error
from symshape.symbolic.dims import algebra, conditions, nodes
from symshape.symbolic.dims.expressions import (
    Dim,
    Symbol,
    arguments,
    size,
    symbol,
    symbols_in,
    too_large,
)
from symshape.symbolic.dims.polynomial import terms

CONSTRUCTORS: dict[type, Callable[..., Dim]] = {
    nodes.FloorDiv: algebra.floordiv,
    nodes.Mod: algebra.mod,
    nodes.Min: algebra.minimum,
    nodes.Max: algebra.maximum,
    nodes.Broadcast: conditions.broadcast,
    nodes.Select: conditions.select,
    nodes.IsZero: conditions.is_zero,
    nodes.NonZero: lambda dim: conditions.ne(dim, 0),
    nodes.NonNegative: conditions.non_negative,
    nodes.All: lambda *parts: conditions.all_of(parts),
    nodes.AnyOf: lambda *parts: conditions.any_of(parts),
}
_SYMPY_FUNCTIONS: dict[type, Callable[..., Dim]] = {
    sympy.Mod: algebra.mod,
    sympy.Min: algebra.minimum,
    sympy.Max: algebra.maximum,
    sympy.Eq: conditions.eq,
    sympy.Ne: conditions.ne,
    sympy.Ge: conditions.ge,
    sympy.Gt: conditions.gt,
    sympy.Le: conditions.le,
    sympy.Lt: conditions.lt,
    sympy.And: lambda *parts: conditions.all_of(parts),
    sympy.Or: lambda *parts: conditions.any_of(parts),
    sympy.Not: conditions.negate,
    sympy.Add: lambda *parts: algebra.total(parts),
    sympy.Mul: lambda *parts: algebra.prod(parts),
}


def map_atoms(dim: Dim, change: Callable[[sympy.Expr], Dim]) -> Dim:
    """The polynomial `dim` with `change` applied to each of its atoms."""
    changed = {atom: change(atom) for monomial in terms(dim) for atom in monomial}
    if all(new is old for old, new in changed.items()):
        return dim
    return algebra.total(
        algebra.prod([coefficient, *(changed[atom] for atom in monomial)])
        for monomial, coefficient in terms(dim).items()
    )


def substitute(dim: Dim, replacements: Mapping[Any, Dim]) -> Dim:
    """Replace symbols or other atoms, all at once, in a dim or a condition."""
    if isinstance(dim, int):
        return dim
    if dim in replacements:
        return replacements[dim]
    if isinstance(dim, Symbol):
        return dim
    if isinstance(dim, nodes.Function):
        args = tuple(substitute(arg, replacements) for arg in arguments(dim))
        return dim if args == arguments(dim) else CONSTRUCTORS[type(dim)](*args)
    return map_atoms(dim, lambda atom: substitute(atom, replacements))


def evaluate(dim: Dim, sizes: Mapping[Symbol, int]) -> int:
    """The value of a dim, or the truth of a condition. Every symbol must have a size."""
    if isinstance(dim, int):
        return dim
    if isinstance(dim, Symbol):
        return sizes[dim]
    if isinstance(dim, nodes.Function):
        return type(dim).compute(*(evaluate(arg, sizes) for arg in arguments(dim)))
    return sum(
        coefficient * math.prod(evaluate(atom, sizes) for atom in monomial)
        for monomial, coefficient in terms(dim).items()
    )


def power(base: Dim, exponent: Dim) -> Dim:
    if not isinstance(exponent, int) or exponent < 0:
        raise Error("an exponent in a dim must be a non-negative integer")
    if exponent > limits.INTEGER_BITS or exponent * size(base) > limits.FORMULA_SIZE:
        raise too_large()
    return algebra.prod([base] * exponent)


def normalize(value: Any) -> Dim:
    """The dim for an integer, or for a sympy expression that a user wrote, such as `n // 2`."""
    if not isinstance(value, sympy.Basic):
        try:
            return operator.index(value)
        except TypeError:
            raise Error(f"{value!r} is not a size: use an integer or symbols from dims()") from None
    if isinstance(value, BooleanAtom):
        return bool(value)
    if value.is_Integer:
        return int(value)
    if value.is_Symbol:
        return symbol(value.name)
    if value.is_Pow:
        return power(normalize(value.base), normalize(value.exp))
    if isinstance(value, sympy.floor | sympy.ceiling):
        top, bottom = map(normalize, value.args[0].as_numer_denom())
        return (algebra.floordiv if isinstance(value, sympy.floor) else algebra.ceildiv)(
            top, bottom
        )
    if build := CONSTRUCTORS.get(value.func) or _SYMPY_FUNCTIONS.get(value.func):
        return build(*map(normalize, value.args))
    hint = "" if symbols_in(sympy.sympify(value)) else "; divide with //"
    raise Error(f"{value} is not an integer formula{hint}")
