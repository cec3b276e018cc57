"""Reductions and running totals."""

from __future__ import annotations

from symshape.base.errors import Error
from symshape.dsl.arguments import Axes, DTypeLike, as_axes, as_axis, as_dtype, as_flag, as_int
from symshape.dsl.calls import fail, function, node, require
from symshape.dsl.functions.layout import broadcast_to, concat, pad, reshape
from symshape.dsl.operands import floating, lift
from symshape.dsl.value import Operand, Value
from symshape.symbolic import dims as d


def _reduce(op: str, x: Value, axis: Axes | None, keepdims: bool) -> Value:
    axes, keepdims = as_axes(axis, x.ndim), as_flag(keepdims, "keepdims")
    if not axes:
        return x
    numbers = lift(x, "int64") if x.dtype == "bool" else x
    return lift(node(op, numbers, axes, keepdims=int(keepdims)), x.dtype)


def _accumulated(x: Operand, dtype: DTypeLike | None) -> Value:
    value = lift(x)
    if dtype is not None:
        return lift(value, as_dtype(dtype))
    unsigned = value._dtype.kind == "uint"
    return value if value._dtype.is_float else lift(value, "uint64" if unsigned else "int64")


@function
def sum(
    x: Operand, axis: Axes | None = None, keepdims: bool = False, dtype: DTypeLike | None = None
) -> Value:
    """The sum; 0 over nothing. `x` is first cast to `dtype`, by default 64 bits for integers."""
    return _reduce("ReduceSum", _accumulated(x, dtype), axis, keepdims)


@function
def prod(
    x: Operand, /, axis: Axes | None = None, keepdims: bool = False, dtype: DTypeLike | None = None
) -> Value:
    """The product; 1 over nothing."""
    return _reduce("ReduceProd", _accumulated(x, dtype), axis, keepdims)


@function
def logsumexp(x: Operand, axis: Axes | None = None, keepdims: bool = False) -> Value:
    """`log(sum(exp(x)))` without overflow; -inf over nothing."""
    return _reduce("ReduceLogSumExp", floating(x), axis, keepdims)


@function
def mean(x: Operand, /, axis: Axes | None = None, keepdims: bool = False) -> Value:
    """The mean; NaN over nothing."""
    return _reduce("ReduceMean", floating(x), axis, keepdims)


@function
def var(
    x: Operand, /, axis: Axes | None = None, correction: float = 0, keepdims: bool = False
) -> Value:
    """The variance, divided by the count less `correction`; NaN over nothing."""
    given = floating(x)
    value = lift(given, given._dtype.compute)
    count = d.prod(value._shape[i] for i in as_axes(axis, value.ndim))
    freedom = node("Max", lift(count, value.dtype) - lift(correction, value.dtype), 0)
    offset = value - mean(value, axis, keepdims=True)
    squares = (offset - mean(offset, axis, keepdims=True)) ** 2  # less the first mean's error
    return lift(sum(squares, axis, keepdims) / freedom, given.dtype)


@function
def std(
    x: Operand, /, axis: Axes | None = None, correction: float = 0, keepdims: bool = False
) -> Value:
    """The standard deviation."""
    return node("Sqrt", var(x, axis, correction, keepdims))


def _extreme(op: str, x: Operand, axis: Axes | None, keepdims: bool) -> Value:
    value = lift(x)
    for size in (value._shape[i] for i in as_axes(axis, value.ndim)):
        require(d.ge(size, 1), "an empty axis has no extreme", size)
    return _reduce(op, value, axis, keepdims)


@function
def max(x: Operand, /, axis: Axes | None = None, keepdims: bool = False) -> Value:
    """The greatest element. The axes must not be empty."""
    return _extreme("ReduceMax", x, axis, keepdims)


@function
def min(x: Operand, /, axis: Axes | None = None, keepdims: bool = False) -> Value:
    """The least element. The axes must not be empty."""
    return _extreme("ReduceMin", x, axis, keepdims)


def _position(op: str, x: Operand, axis: int | None, keepdims: bool) -> Value:
    value, keepdims = lift(x), as_flag(keepdims, "keepdims")
    value = lift(value, "int32") if value.dtype == "bool" else value
    if axis is not None:
        return node(op, value, axis=as_axis(axis, value.ndim), keepdims=int(keepdims))
    found = node(op, reshape(value, -1), keepdims=0)
    return reshape(found, [1] * value.ndim) if keepdims else found


@function
def argmax(x: Operand, /, axis: int | None = None, keepdims: bool = False) -> Value:
    """The first position of the greatest element."""
    return _position("ArgMax", x, axis, keepdims)


@function
def argmin(x: Operand, /, axis: int | None = None, keepdims: bool = False) -> Value:
    """The first position of the least element."""
    return _position("ArgMin", x, axis, keepdims)


@function
def count_nonzero(x: Operand, /, axis: Axes | None = None, keepdims: bool = False) -> Value:
    """How many elements are true."""
    return sum(lift(x, "bool"), axis, keepdims)


@function
def any(x: Operand, /, axis: Axes | None = None, keepdims: bool = False) -> Value:
    """Whether some element is true; false over nothing."""
    return count_nonzero(x, axis, keepdims) > 0


@function
def all(x: Operand, /, axis: Axes | None = None, keepdims: bool = False) -> Value:
    """Whether every element is true; true over nothing."""
    return count_nonzero(~lift(x, "bool"), axis, keepdims) == 0


def _running(op: str, x: Value, axis: int | None, initial: int, include_initial: bool) -> Value:
    if axis is None and x.ndim > 1:
        fail(f"rank {x.ndim} needs an axis")
    value = lift(x, "int64") if x.dtype == "bool" else x
    value = value if value.ndim else reshape(value, 1)
    axis = as_axis(axis or 0, value.ndim)
    if as_flag(include_initial, "include_initial"):
        widths = [(int(i == axis), 0) for i in range(value.ndim)]
        value = pad(value, widths, constant_values=initial)
    return lift(node(op, value, axis), x.dtype)


@function
def cumulative_sum(
    x: Operand,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Value:
    """The running sum along an axis, which a vector need not name."""
    return _running("CumSum", _accumulated(x, dtype), axis, 0, include_initial)


@function
def cumulative_prod(
    x: Operand,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Value:
    """The running product along an axis, which a vector need not name."""
    return _running("CumProd", _accumulated(x, dtype), axis, 1, include_initial)


@function
def diff(
    x: Operand,
    /,
    axis: int = -1,
    n: int = 1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Value:
    """Each element less the one before it along an axis, `n` times over."""
    value = lift(x)
    before = (slice(None),) * as_axis(axis, value.ndim)
    if as_int(n, "n") < 0:
        raise Error(f"n must not be negative, but is {n}")
    if n and (prepend is not None or append is not None):
        edge = [1 if i == len(before) else size for i, size in enumerate(value._shape)]
        parts = [lift(part) for part in (prepend, value, append) if part is not None]
        value = concat([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = value[*before, 1:], value[*before, :-1]
        value = later != earlier if value.dtype == "bool" else later - earlier
    return value
