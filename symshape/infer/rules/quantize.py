"""Linear quantisation, and products of quantised tensors."""

from __future__ import annotations

from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.rules.operands import like, require_dims
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d


@rule("QuantizeLinear DequantizeLinear")
def linear(
    context: RuleContext,
    x: TensorType,
    *parameters: TensorType | None,
    axis: int,
    block_size: int = 0,
    output_dtype: str | None = None,
    **_: Any,
) -> Results:
    if output_dtype not in (None, context.dtypes[0]):
        context.fail(f"its zero point must have the dtype {output_dtype} of its result")
    if block_size < 0:
        context.fail(f"the block size must not be negative, but is {block_size}")
    for parameter in parameters:
        if x.shape is None or parameter is None or parameter.shape in (None, (), (1,)):
            continue
        if not block_size and not -x.rank <= axis < x.rank:  # one scale needs no axis
            context.scalar(parameter)
            continue
        along = context.axis(axis, x.rank)
        if block_size:
            blocks = d.ceildiv(x.dims[along], block_size)
            require_dims(
                context, parameter, "a scale", *x.dims[:along], blocks, *x.dims[along + 1 :]
            )
        else:
            (count,) = context.ranked(parameter, "a scale or zero point", 1)
            fits = d.any_of([d.eq(count, 1), d.eq(count, x.dims[along])])
            context.require(
                fits, "there must be one scale, or one for each slice", count, (x, along)
            )
    return x


@rule("DynamicQuantizeLinear")
def dynamic(context: RuleContext, x: TensorType) -> Results:
    return [x, (), ()]


@rule("MatMulInteger")
def matmul_integer(
    context: RuleContext, a: TensorType, b: TensorType, *_: TensorType | None
) -> Results:
    return like(context, "MatMul", a, b)


@rule("QLinearMatMul")
def quantized_matmul(context: RuleContext, *operands: TensorType) -> Results:
    return like(context, "MatMul", operands[0], operands[3])


@rule("ConvInteger")
def conv_integer(context: RuleContext, *operands: TensorType | None, **attrs: Any) -> Results:
    return like(context, "Conv", *operands[:2], **attrs)


@rule("QLinearConv")
def quantized_conv(context: RuleContext, *operands: TensorType | None, **attrs: Any) -> Results:
    return like(context, "Conv", operands[0], operands[3], *operands[8:], **attrs)
