"""Constants, shapes and ranges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.elements import contents
from symshape.infer.elementwise import arithmetic
from symshape.ir.dtypes import FLOAT32, FLOAT64, DType
from symshape.ir.graph import Dims
from symshape.ir.types import ElementSpan, Shape, Tensor, TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


def sizes_in(context: RuleContext, shape: TensorType) -> Shape:
    """The dims that an operand lists, with a fresh symbol for each that is unknown."""
    dims = context.elements(shape)
    for dim in dims:
        context.require(dim is None or d.ge(dim, 0), "a size must not be negative", dim)
    return tuple(
        context.size_in(shape, index) if dim is None else context.facts.simplify(dim)
        for index, dim in enumerate(dims)
    )


def _filled(dtype: DType, shape: Shape, value: Any) -> TensorType:
    if value is not None and contents.is_small(shape):
        return contents.known(dtype, [value] * math.prod(shape), shape)
    return TensorType(
        dtype, shape, span=ElementSpan(value, value) if dtype in ("int32", "int64") else None
    )


@rule("Constant", tracks_contents=True)
def constant(context: RuleContext, *, value: Tensor) -> Results:
    return contents.of_constant(value)


@rule("ConstantOfShape", tracks_contents=True)
def constant_of_shape(context: RuleContext, shape: TensorType, *, value: Tensor | None) -> Results:
    element = contents.of_constant(value or Tensor.of(0, "float32"))
    if element.size != 1:
        context.fail("its value must be a single number")
    if not contents.is_small(shape.shape):
        return TensorType(element.dtype, None)
    if element.contents is None:
        return TensorType(element.dtype, sizes_in(context, shape))
    return _filled(element.dtype, sizes_in(context, shape), element.contents.item())


@rule("Fill", tracks_contents=True)
def fill(context: RuleContext, *, shape: Dims, value: float, dtype: DType) -> Results:
    for dim in shape:
        context.require(d.ge(dim, 0), "a size must not be negative", dim)
    plain = dtype.is_real
    return _filled(dtype, tuple(shape), np.asarray(value, dtype).item() if plain else None)


@rule("Sizes", tracks_contents=True)
def sizes(context: RuleContext, *, values: Dims, shape: tuple[int, ...], dtype: DType) -> Results:
    if dtype.is_float or any(d.is_condition(value) != (dtype == "bool") for value in values):
        context.fail("its values must be dims with an integer dtype, or conditions with bool")
    if dtype == "bool":
        return contents.known(dtype, values, shape)
    return contents.known(dtype, (arithmetic.fitted(context, x, dtype) for x in values), shape)


@rule("Shape", tracks_contents=True)
def shape_of(context: RuleContext, x: TensorType, *, start: int, end: int | None) -> Results:
    if x.shape is None:
        return (None,)
    return contents.known("int64", x.dims[start:end])


@rule("Size", tracks_contents=True)
def size_of(context: RuleContext, x: TensorType) -> Results:
    return () if x.shape is None and x.count is None else contents.known("int64", [x.size], ())


@rule("Range", tracks_contents=True)
def range_(context: RuleContext, *operands: TensorType, stash_type: int) -> Results:
    dtype = context.dtypes[0]
    start, limit, delta = map(context.scalar, operands)
    if limit is None and (start, delta) == (0, 1) and not dtype.is_float:
        limit = context.size_in(operands[1], 0, clamp=True)
    if start is None or limit is None or delta is None:
        return (None,)
    if dtype.is_float:
        return (_float_range_length(context, start, limit, delta),)
    context.require(d.ne(delta, 0), "the step must not be 0", delta)
    length = context.facts.simplify(_range_length(start, limit, delta))
    if contents.is_small((length,)):
        return contents.known(dtype, (d.add(start, d.mul(i, delta)) for i in range(length)))
    span = contents.span_of_steps(context.facts.decide(d.ge(delta, 0)), start, delta, length)
    return TensorType(dtype, (length,), span=span)


def _range_length(start: Dim, limit: Dim, delta: Dim) -> Dim:
    up, down = d.ceildiv(d.sub(limit, start), delta), d.ceildiv(d.sub(start, limit), d.neg(delta))
    return d.maximum(d.select(d.ge(delta, 0), up, down), 0)


def _float_range_length(context: RuleContext, *bounds: Any) -> Dim | None:
    context.require(bounds[2] != 0, "the step must not be 0")
    ratios = [ratio for bound in bounds if (ratio := arithmetic.as_ratio(bound))]
    if len(ratios) < 3 or any(ratio.rounded for ratio in ratios):
        return None
    scale = max(ratio.bottom for ratio in ratios)  # each is a power of two
    start, limit, delta = (d.mul(ratio.top, scale // ratio.bottom) for ratio in ratios)
    context.require(d.ne(delta, 0), "the step must not be 0", delta)
    # A runtime takes the distance, and may count the steps in it, in floats.
    dtype = FLOAT64 if context.dtypes[0] == FLOAT64 else FLOAT32
    distance = arithmetic.ratio_in(context, d.sub(limit, start), scale, dtype, *ratios)
    stride = abs(delta) if isinstance(delta, int) else delta
    steps = distance and arithmetic.ratio_in(context, d.sub(limit, start), stride, dtype, distance)
    if steps is None:
        return None
    context.rely_on_float(steps.proviso)
    return _range_length(start, limit, delta)


@rule("EyeLike")
def eye_like(context: RuleContext, x: TensorType, **_: Any) -> Results:
    return (None, None) if x.shape is None else context.ranked(x, "the operand", 2)
