"""The ops that onnxruntime's quantisers write."""

from __future__ import annotations

from typing import Any

from symshape.infer.rules.elementwise import broadcast
from symshape.infer.rules.microsoft import contrib, embed_norm, permuted
from symshape.infer.rules.operands import like, require_dims, same_shape
from symshape.infer.rules.quantize import linear
from symshape.infer.rules.reduce import reduced
from symshape.infer.site import Results, Site
from symshape.ir import dims as d
from symshape.ir.types import TensorType

contrib("QuantizeLinear DequantizeLinear")(linear)
contrib("QLinearSigmoid QLinearLeakyRelu")(same_shape)


@contrib("QLinearAdd QLinearMul")
def binary(site: Site, *operands: Any) -> Results:
    return broadcast(site, operands[0], operands[3])


@contrib("QLinearWhere")
def where(site: Site, condition: TensorType, *operands: Any) -> Results:
    return broadcast(site, condition, operands[0], operands[3])


@contrib("QLinearSoftmax")
def softmax(site: Site, x: TensorType, *_: TensorType | None, **attrs: Any) -> Results:
    return like(site, "Softmax", x, **attrs)


@contrib("QLinearReduceMean")
def mean(
    site: Site, x: TensorType, *_: TensorType | None, axes: tuple[int, ...], keepdims: int
) -> Results:
    return reduced(x.dims, site.axes(axes or range(x.rank), x.rank), keepdims)


@contrib("QEmbedLayerNormalization")
def embed(site: Site, *operands: Any, **_: Any) -> Results:
    return embed_norm(site, *operands[:8])


@contrib("QLinearConcat")
def concat(site: Site, *operands: TensorType, axis: int) -> Results:
    if len(operands) % 3 != 2:
        site.fail("each part needs a scale and a zero point")
    return like(site, "Concat", *(part.bare() for part in operands[2::3]), axis=axis)


def _channels_first(x: TensorType) -> TensorType:
    return permuted(x, [0, -1, *range(1, x.rank - 1)])


def _on_images(
    site: Site, op: str, x: TensorType, *others: Any, channels_last: int = 1, **attrs: Any
) -> Results:
    if not channels_last:
        return like(site, op, x, *others, **attrs)
    found = like(site, op, _channels_first(x), *others, **attrs)
    y = found[0] if isinstance(found, list) else found
    assert isinstance(y, tuple)
    batch, channels, *space = y
    return (batch, *space, channels)


@contrib("QLinearGlobalAveragePool QLinearAveragePool NhwcMaxPool")
def pool(site: Site, x: TensorType, *_: TensorType | None, **attrs: Any) -> Results:
    op = site.op.removeprefix("com.microsoft.").removeprefix("QLinear").removeprefix("Nhwc")
    return _on_images(site, op, x, **attrs)


@contrib("QLinearConv")
def conv(site: Site, *operands: TensorType, **attrs: Any) -> Results:
    return _on_images(site, "QLinearConv", *operands, **attrs)


@contrib("NhwcConv")
def float_conv(site: Site, x: TensorType, w: TensorType, *bias: Any, **attrs: Any) -> Results:
    return _on_images(site, "Conv", x, _channels_first(w), *bias, **attrs)


@contrib("QGemm")
def gemm(site: Site, *operands: TensorType | None, **attrs: Any) -> Results:
    return like(site, "Gemm", operands[0], operands[3], *operands[6:7], **attrs)


@contrib("DynamicQuantizeMatMul MatMulIntegerToFloat")
def matmul(site: Site, a: TensorType, b: TensorType, *_: TensorType | None) -> Results:
    return like(site, "MatMul", a, b)


@contrib("MatMulNBits")
def matmul_bits(
    site: Site, a: TensorType, *weights: TensorType | None, K: int, N: int, **attrs: Any
) -> Results:
    if min(K, N) < 0 or attrs["block_size"] < 1:
        site.fail("K and N must not be negative, and the block size must be positive")
    require_dims(site, weights[4] if len(weights) > 4 else None, "the bias", N)
    return like(site, "MatMul", a, TensorType(a.dtype, (K, N)))


@contrib("GatherBlockQuantized")
def gather_blocks(
    site: Site, x: TensorType, indices: TensorType, *_: Any, gather_axis: int, bits: int, **__: Any
) -> Results:
    axis = site.axis(gather_axis, x.rank)
    shape = (*x.dims[:-1], d.mul(x.dims[-1], 8 // bits if x.dtype == "uint8" else 1))
    return (*shape[:axis], *indices.dims, *shape[axis + 1 :])


@contrib("DynamicQuantizeLSTM")
def lstm(site: Site, x: TensorType, *operands: Any, **attrs: Any) -> Results:
    weights = (permuted(matrix, [0, 2, 1]) for matrix in operands[:2])
    return like(site, "LSTM", x, *weights, *operands[2:7], **attrs)
