"""Constants, shapes and ranges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from symshape.formats.paddle.op_writer import OpInput, OpWriter, translates
from symshape.ir.graph import Value
from symshape.ir.types import Tensor


def _filled(w: OpWriter, value: Value, shape: Value) -> Value:
    sizes, known = w.numbers(shape), w.numbers(value)
    if sizes is not None and set(sizes) <= {1} and known is not None:
        return w.number(np.reshape(known, sizes), w.dtype)
    element = w.as_scalar(value, w.dtype)
    if (constant := element.tensor.constant) is None:
        return w.Expand(element, shape)
    return w.ConstantOfShape(shape, value=Tensor.of(constant.array.reshape(1)))


@translates("full")
def full(w: OpWriter, *, shape: Sequence[int], value: float) -> Value:
    # A variable that a block may leave undefined starts as a scalar, with its later type stated.
    sizes = shape or [1 if dim < 0 else dim for dim in w.stated[0].shape or ()]
    return _filled(w, w.number(value, w.dtype), w.vector(sizes))


@translates("full_with_tensor")
def full_with_tensor(w: OpWriter, value: Value, shape: OpInput) -> Value:
    return _filled(w, value, w.vector(shape))


@translates("full_like")
def full_like(w: OpWriter, x: Value, value: Value) -> Value:
    return _filled(w, value, w.Shape(x))


@translates("full_batch_size_like")
def full_batch_size_like(
    w: OpWriter,
    x: Value,
    *,
    shape: list[Any],
    value: float,
    input_dim_idx: int,
    output_dim_idx: int,
) -> Value:
    sizes = list(shape)
    sizes[output_dim_idx] = w.size(x, input_dim_idx)
    return _filled(w, w.number(value, w.dtype), w.vector(sizes))


@translates("full_int_array")
def full_int_array(w: OpWriter, *, value: Sequence[int]) -> Value:
    return w.constant(value, w.dtype)


@translates("assign_value")
def assign_value(w: OpWriter, *_: Value, shape: Sequence[int], values: Sequence[float]) -> Value:
    return w.number(np.reshape(values, shape), w.dtype)


@translates("arange")
def arange(w: OpWriter, start: Value, end: Value, step: Value) -> Value:
    return w.Range(*(w.as_scalar(x, w.dtype) for x in (start, end, step)))


@translates("linspace")
def linspace(w: OpWriter, start: Value, stop: Value, count: Value) -> Value:
    """The second half counts back from the end, so that both ends are exact."""
    places, number = w.places(count), w.as_scalar(count, "int64")
    first, last = (w.as_scalar(end, w.dtype) for end in (start, stop))
    gaps = w.cast(w.Max(w.Sub(number, 1), 1), "float64")
    step, at = w.Div(w.cast(w.Sub(last, first), "float64"), gaps), w.cast(places, "float64")
    rising = w.Add(w.cast(first, "float64"), w.Mul(step, at))
    falling = w.Sub(w.cast(last, "float64"), w.Mul(step, w.Sub(gaps, at)))
    return w.cast(w.Where(w.Less(places, w.Max(w.Div(number, 2), 1)), rising, falling), w.dtype)


@translates("sequence_mask")
def sequence_mask(w: OpWriter, lengths: Value, most: Value) -> Value:
    """A negative `most` stands for the greatest length."""
    lengths = w.cast(lengths, "int64")
    if (w.numbers(most) or [0])[0] < 0:
        most = w.ReduceMax(lengths, keepdims=0)
    return w.cast(w.Less(w.places(most), w.Unsqueeze(lengths, [-1])), w.dtype)


@translates("shape64")
def shape_of(w: OpWriter, x: Value) -> Value:
    return w.Shape(x)


@translates("numel")
def numel(w: OpWriter, x: Value) -> Value:
    return w.Size(x)
