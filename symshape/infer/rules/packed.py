"""Codes narrower than a byte, packed into words."""

from __future__ import annotations

import math
from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.rules.operands import require_dims
from symshape.ir.dtypes import DType
from symshape.ir.packing import GGUF_BLOCKS, coding_of
from symshape.ir.types import TensorType, UnknownShapeError
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


def _words(context: RuleContext, count: Dim, dtype: DType, **attrs: int | None) -> Dim:
    try:
        coding = coding_of(**attrs)
    except ValueError as error:
        context.fail(str(error))
    if not dtype.bits:
        raise UnknownShapeError
    return d.ceildiv(d.mul(d.ceildiv(count, coding.group), coding.width), dtype.bits)


@rule("Pack")
def pack(
    context: RuleContext, x: TensorType, *, axis: int, output_type: DType, **coding: Any
) -> Results:
    axis = context.axis(axis, x.rank)
    return (
        *x.dims[:axis],
        _words(context, x.dims[axis], output_type, **coding),
        *x.dims[axis + 1 :],
    )


@rule("Unpack")
def unpack(
    context: RuleContext, x: TensorType, count: TensorType, *, axis: int, **coding: Any
) -> Results:
    axis, codes = context.axis(axis, x.rank), context.scalar(count)
    if codes is not None:
        context.require(d.ge(codes, 0), "the count must not be negative", codes)
        context.same(
            (x, axis), _words(context, codes, x.dtype, **coding), "the words must fit the count"
        )
    return (*x.dims[:axis], codes, *x.dims[axis + 1 :])


@rule("DequantizePacked")
def dequantize_packed(
    context: RuleContext, x: TensorType, *, format: str, shape: tuple[int, ...], **_: Any
) -> Results:
    elements, size = GGUF_BLOCKS[format]
    if min(shape, default=-1) < 0 or shape[-1] % elements:
        context.fail(f"the rows of {list(shape)} must be whole blocks of {elements}")
    require_dims(context, x, "the payload", math.prod(shape) // elements * size)
    return shape
