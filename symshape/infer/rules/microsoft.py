"""The fused float ops that onnxruntime's optimisers write."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from symshape.infer.rules.elementwise import broadcast_onto
from symshape.infer.rules.index import require_in_range
from symshape.infer.rules.operands import divided, like, require_dims
from symshape.infer.site import Function, Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.types import TensorType


def contrib(ops: str) -> Callable[[Function], Function]:
    return rule(" ".join(f"com.microsoft.{op}" for op in ops.split()))


def permuted(x: TensorType, order: list[int]) -> TensorType:
    dims = tuple(x.dims[axis] for axis in order)
    return x if dims == x.dims else TensorType(x.dtype, dims)


@contrib("Gelu QuickGelu FastGelu BiasGelu BiasAdd")
def biased(site: Site, x: TensorType, *added: TensorType | None, **_: Any) -> Results:
    for operand in added:
        if operand is not None and x.shape is not None:
            broadcast_onto(site, operand, x.dims, "the bias")
    return x


@contrib("BiasSplitGelu")
def split_gelu(site: Site, x: TensorType, bias: TensorType) -> Results:
    *leading, width = site.ranked(x, "the operand", 1, 64)
    require_dims(site, bias, "the bias", width)
    return (*leading, divided(site, x, -1, 2, "2"))


def _as_multiplied(x: TensorType, transposed: int, batch_inside: int) -> TensorType:
    order = list(range(x.rank))
    if batch_inside and x.rank > 2:
        order.insert(-1, order.pop(0))
    if transposed:
        order[-2:] = reversed(order[-2:])
    return permuted(x, order)


@contrib("FusedMatMul")
def fused_matmul(site: Site, a: TensorType, b: TensorType, **attrs: Any) -> Results:
    left = _as_multiplied(a, attrs["transA"], attrs["transBatchA"])
    return like(site, "MatMul", left, _as_multiplied(b, attrs["transB"], attrs["transBatchB"]))


@contrib("GemmFastGelu")
def matmul_gelu(
    site: Site, a: TensorType, b: TensorType, bias: TensorType | None = None
) -> Results:
    require_dims(site, bias, "the bias", site.ranked(b, "the weights", 2)[1])
    return like(site, "MatMul", a, b)


@contrib("FusedGemm")
def fused_gemm(site: Site, *operands: TensorType | None, **attrs: Any) -> Results:
    return like(site, "Gemm", *operands, **attrs)


@contrib("FusedConv")
def fused_conv(site: Site, *operands: TensorType | None, **attrs: Any) -> Results:
    y = like(site, "Conv", *operands[:3], **attrs)
    if isinstance(y, tuple) and len(operands) > 3:
        require_dims(site, operands[3], "the added operand", *y)
    return y


@contrib("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_norm(
    site: Site, x: TensorType, skip: TensorType, *weights: TensorType | None, **_: Any
) -> Results:
    *leading, width = site.ranked(x, "the operand", 1, 64)
    broadcast_onto(site, skip, x.dims, "the skip")
    for weight in weights:
        require_dims(site, weight, "a weight", width)
    return [x, (*leading, 1), (*leading, 1), x]


@rule("SimplifiedLayerNormalization")
def simplified_norm(site: Site, *operands: TensorType, **attrs: Any) -> Results:
    return like(site, "LayerNormalization", *operands, **attrs)


@contrib("EmbedLayerNormalization")
def embed_norm(
    site: Site,
    ids: TensorType,
    segment_ids: TensorType | None,
    words: TensorType,
    positions: TensorType,
    segments: TensorType | None,
    scale: TensorType,
    shift: TensorType,
    mask: TensorType | None = None,
    position_ids: TensorType | None = None,
    **_: Any,
) -> Results:
    batch, length = site.ranked(ids, "the ids", 2)
    width = site.ranked(words, "the word table", 2)[1]
    if (segment_ids is None) != (segments is None):
        site.fail("segment ids and their table come together")
    for table, indices in ((words, ids), (segments, segment_ids), (positions, position_ids)):
        require_dims(site, table, "a table", None, width)
        if table is not None and indices is not None:
            broadcast_onto(site, indices, ids.dims, "the ids")
            require_in_range(site, table, 0, indices)
    if position_ids is None:
        fits = d.implies(d.ge(batch, 1), d.le(length, positions.dims[0]))
        site.require(fits, "every position must be in its table", (ids, 1), (positions, 0))
    require_dims(site, segment_ids, "the segment ids", batch, length)
    require_dims(site, mask, "the mask", batch, length)
    require_dims(site, scale, "the scale", width)
    require_dims(site, shift, "the shift", width)
    return [(batch, length, width), (batch,), (batch, length, width)]


@contrib("GroupNorm")
def group_norm(site: Site, *operands: TensorType, groups: int, **attrs: Any) -> Results:
    return like(site, "GroupNormalization", *operands, num_groups=groups, **attrs)


@contrib("SkipGroupNorm")
def skip_group_norm(site: Site, x: TensorType, *others: Any, **attrs: Any) -> Results:
    scale, shift, skip, *bias = others
    group_norm(site, x, scale, shift, **attrs)
    channels = x.dims[-1 if attrs["channels_last"] else 1]
    require_dims(site, bias[0] if bias else None, "the bias", channels)
    if skip.rank == 2:
        require_dims(site, skip, "the skip", x.dims[0], channels)
    else:
        broadcast_onto(site, skip, x.dims, "the skip")
    return [x, x]
