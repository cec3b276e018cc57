"""Searching and sorting."""

from __future__ import annotations

from symshape.dsl.arguments import as_axis, as_dim, as_flag
from symshape.dsl.calls import fail, function, node, results
from symshape.dsl.functions.layout import unstack
from symshape.dsl.operands import lift
from symshape.dsl.value import Operand, Value
from symshape.symbolic.dims import Dim


@function
def nonzero(x: Operand, /) -> tuple[Value, ...]:
    """The positions of the true elements, a vector for each axis. Their count is a new symbol."""
    value = lift(x, "bool")
    if value.ndim == 0:
        fail("the operand must have rank at least 1")
    return unstack(node("NonZero", value))


@function
def top_k(x: Operand, k: Dim, /, axis: int = -1, largest: bool = True) -> tuple[Value, Value]:
    """The `k` greatest or least elements in order, and their positions. Ties keep their order."""
    value = lift(x)
    ordered = lift(value, "int32") if value.dtype == "bool" else value
    axis = as_axis(axis, value.ndim)
    best, positions = results(
        2, "TopK", ordered, [as_dim(k)], axis=axis, largest=int(as_flag(largest, "largest"))
    )
    return lift(best, value.dtype), positions


def _sorted(x: Operand, axis: int, descending: bool, stable: bool) -> tuple[Value, Value]:
    value, descending = lift(x), as_flag(descending, "descending")
    as_flag(stable, "stable")
    return top_k(value, value._shape[as_axis(axis, value.ndim)], axis, largest=descending)


@function
def sort(x: Operand, /, axis: int = -1, descending: bool = False, stable: bool = True) -> Value:
    """Sorted along an axis."""
    return _sorted(x, axis, descending, stable)[0]


@function
def argsort(x: Operand, /, axis: int = -1, descending: bool = False, stable: bool = True) -> Value:
    """The positions that would sort an axis. The sort is always stable."""
    return _sorted(x, axis, descending, stable)[1]


@function
def unique_values(x: Operand, /) -> Value:
    """The distinct elements, sorted. Their count is a new symbol."""
    return node("Unique", lift(x))
