"""The ops that onnxruntime's quantisers write."""

from __future__ import annotations

from functools import partial
from typing import Any

from symshape.infer.context import Results, RuleContext
from symshape.infer.rules.elementwise import broadcast
from symshape.infer.rules.microsoft import contrib, embed_norm, permuted
from symshape.infer.rules.operands import like, require_dims, same_shape
from symshape.infer.rules.quantize import linear
from symshape.ir.operands import reduced
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d

contrib("QuantizeLinear DequantizeLinear")(linear)
contrib("QLinearSigmoid QLinearLeakyRelu")(same_shape)


@contrib("QLinearAdd QLinearMul")
def binary(context: RuleContext, *operands: Any) -> Results:
    return broadcast(context, operands[0], operands[3])


@contrib("QLinearWhere")
def where(context: RuleContext, condition: TensorType, *operands: Any) -> Results:
    return broadcast(context, condition, operands[0], operands[3])


@contrib("QLinearSoftmax")
def softmax(context: RuleContext, x: TensorType, *_: TensorType | None, **attrs: Any) -> Results:
    return like(context, "Softmax", x, **attrs)


@contrib("QLinearReduceMean")
def mean(
    context: RuleContext, x: TensorType, *_: TensorType | None, axes: tuple[int, ...], keepdims: int
) -> Results:
    return reduced(x.dims, context.axes(axes or range(x.rank), x.rank), keepdims)


@contrib("QEmbedLayerNormalization")
def embed(context: RuleContext, *operands: Any, **_: Any) -> Results:
    return embed_norm(context, *operands[:8])


@contrib("QLinearConcat")
def concat(context: RuleContext, *operands: TensorType, axis: int) -> Results:
    if len(operands) % 3 != 2:
        context.fail("each part needs a scale and a zero point")
    return like(context, "Concat", *(part.bare() for part in operands[2::3]), axis=axis)


def _channels_first(x: TensorType) -> TensorType:
    return permuted(x, [0, -1, *range(1, x.rank - 1)])


def _on_images(
    context: RuleContext, op: str, x: TensorType, *others: Any, channels_last: int = 1, **attrs: Any
) -> Results:
    if not channels_last:
        return like(context, op, x, *others, **attrs)
    found = like(context, op, _channels_first(x), *others, **attrs)
    y = found[0] if isinstance(found, list) else found
    assert isinstance(y, tuple)
    batch, channels, *space = y
    return (batch, *space, channels)


def _pool(op: str, context: RuleContext, x: TensorType, *_: Any, **attrs: Any) -> Results:
    return _on_images(context, op, x, **attrs)


contrib("QLinearGlobalAveragePool")(partial(_pool, "GlobalAveragePool"))
contrib("QLinearAveragePool")(partial(_pool, "AveragePool"))
contrib("NhwcMaxPool")(partial(_pool, "MaxPool"))


@contrib("QLinearConv")
def conv(context: RuleContext, *operands: TensorType, **attrs: Any) -> Results:
    return _on_images(context, "QLinearConv", *operands, **attrs)


@contrib("NhwcConv")
def float_conv(
    context: RuleContext, x: TensorType, w: TensorType, *bias: Any, **attrs: Any
) -> Results:
    return _on_images(context, "Conv", x, _channels_first(w), *bias, **attrs)


@contrib("QGemm")
def gemm(context: RuleContext, *operands: TensorType | None, **attrs: Any) -> Results:
    return like(context, "Gemm", operands[0], operands[3], *operands[6:7], **attrs)


@contrib("DynamicQuantizeMatMul MatMulIntegerToFloat")
def matmul(context: RuleContext, a: TensorType, b: TensorType, *_: TensorType | None) -> Results:
    return like(context, "MatMul", a, b)


@contrib("MatMulNBits")
def matmul_bits(
    context: RuleContext, a: TensorType, *weights: TensorType | None, K: int, N: int, **attrs: Any
) -> Results:
    if min(K, N) < 0 or attrs["block_size"] < 1:
        context.fail("K and N must not be negative, and the block size must be positive")
    require_dims(context, weights[4] if len(weights) > 4 else None, "the bias", N)
    return like(context, "MatMul", a, TensorType(a.dtype, (K, N)))


@contrib("GatherBlockQuantized")
def gather_blocks(
    context: RuleContext,
    x: TensorType,
    indices: TensorType,
    *_: Any,
    gather_axis: int,
    bits: int,
    **__: Any,
) -> Results:
    axis = context.axis(gather_axis, x.rank)
    shape = (*x.dims[:-1], d.mul(x.dims[-1], 8 // bits if x.dtype == "uint8" else 1))
    return (*shape[:axis], *indices.dims, *shape[axis + 1 :])


@contrib("DynamicQuantizeLSTM")
def lstm(context: RuleContext, x: TensorType, *operands: Any, **attrs: Any) -> Results:
    weights = (permuted(matrix, [0, 2, 1]) for matrix in operands[:2])
    return like(context, "LSTM", x, *weights, *operands[2:7], **attrs)
