"""Linear quantisation, and products of quantised tensors."""

from __future__ import annotations

from typing import Any

from symshape.infer.rules.operands import like, require_dims
from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.types import TensorType


@rule("QuantizeLinear DequantizeLinear")
def linear(
    site: Site,
    x: TensorType,
    *parameters: TensorType | None,
    axis: int,
    block_size: int = 0,
    output_dtype: str | None = None,
    **_: Any,
) -> Results:
    if output_dtype not in (None, site.dtypes[0]):
        site.fail(f"its zero point must have the dtype {output_dtype} of its result")
    if block_size < 0:
        site.fail(f"the block size must not be negative, but is {block_size}")
    for parameter in parameters:
        if x.shape is None or parameter is None or parameter.shape in (None, (), (1,)):
            continue
        if not block_size and not -x.rank <= axis < x.rank:  # one scale needs no axis
            site.scalar(parameter)
            continue
        along = site.axis(axis, x.rank)
        if block_size:
            blocks = d.ceildiv(x.dims[along], block_size)
            require_dims(site, parameter, "a scale", *x.dims[:along], blocks, *x.dims[along + 1 :])
        else:
            (count,) = site.ranked(parameter, "a scale or zero point", 1)
            fits = d.any_of([d.eq(count, 1), d.eq(count, x.dims[along])])
            site.require(fits, "there must be one scale, or one for each slice", count, (x, along))
    return x


@rule("DynamicQuantizeLinear")
def dynamic(site: Site, x: TensorType) -> Results:
    return [x, (), ()]


@rule("MatMulInteger")
def matmul_integer(site: Site, a: TensorType, b: TensorType, *_: TensorType | None) -> Results:
    return like(site, "MatMul", a, b)


@rule("QLinearMatMul")
def quantized_matmul(site: Site, *operands: TensorType) -> Results:
    return like(site, "MatMul", operands[0], operands[3])


@rule("ConvInteger")
def conv_integer(site: Site, *operands: TensorType | None, **attrs: Any) -> Results:
    return like(site, "Conv", *operands[:2], **attrs)


@rule("QLinearConv")
def quantized_conv(site: Site, *operands: TensorType | None, **attrs: Any) -> Results:
    return like(site, "Conv", operands[0], operands[3], *operands[8:], **attrs)
