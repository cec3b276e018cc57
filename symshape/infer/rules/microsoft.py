"""The fused float ops that onnxruntime's optimisers write."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from symshape.infer.context import Function, Results, RuleContext, rule
from symshape.infer.rules.elementwise import broadcast_onto
from symshape.infer.rules.index import require_in_range
from symshape.infer.rules.operands import divided, like, require_dims
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d


def contrib(ops: str) -> Callable[[Function], Function]:
    return rule(" ".join(f"com.microsoft.{op}" for op in ops.split()))


def permuted(x: TensorType, order: list[int]) -> TensorType:
    dims = tuple(x.dims[axis] for axis in order)
    return x if dims == x.dims else TensorType(x.dtype, dims)


@contrib("BiasSplitGelu")
def split_gelu(context: RuleContext, x: TensorType, bias: TensorType) -> Results:
    *leading, width = context.ranked(x, "the operand", 1, 64)
    require_dims(context, bias, "the bias", width)
    return (*leading, divided(context, x, -1, 2, "2"))


def _as_multiplied(x: TensorType, transposed: int, batch_inside: int) -> TensorType:
    order = list(range(x.rank))
    if batch_inside and x.rank > 2:
        order.insert(-1, order.pop(0))
    if transposed:
        order[-2:] = reversed(order[-2:])
    return permuted(x, order)


@contrib("FusedMatMul")
def fused_matmul(context: RuleContext, a: TensorType, b: TensorType, **attrs: Any) -> Results:
    left = _as_multiplied(a, attrs["transA"], attrs["transBatchA"])
    return like(context, "MatMul", left, _as_multiplied(b, attrs["transB"], attrs["transBatchB"]))


@contrib("GemmFastGelu")
def matmul_gelu(
    context: RuleContext, a: TensorType, b: TensorType, bias: TensorType | None = None
) -> Results:
    require_dims(context, bias, "the bias", context.ranked(b, "the weights", 2)[1])
    return like(context, "MatMul", a, b)


@contrib("FusedGemm")
def fused_gemm(context: RuleContext, *operands: TensorType | None, **attrs: Any) -> Results:
    return like(context, "Gemm", *operands, **attrs)


@contrib("FusedConv")
def fused_conv(context: RuleContext, *operands: TensorType | None, **attrs: Any) -> Results:
    y = like(context, "Conv", *operands[:3], **attrs)
    if isinstance(y, tuple) and len(operands) > 3:
        require_dims(context, operands[3], "the added operand", *y)
    return y


@contrib("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_norm(
    context: RuleContext, x: TensorType, skip: TensorType, *weights: TensorType | None, **_: Any
) -> Results:
    *leading, width = context.ranked(x, "the operand", 1, 64)
    broadcast_onto(context, skip, x.dims, "the skip")
    for weight in weights:
        require_dims(context, weight, "a weight", width)
    return [x, (*leading, 1), (*leading, 1), x]


@rule("SimplifiedLayerNormalization")
def simplified_norm(context: RuleContext, *operands: TensorType, **attrs: Any) -> Results:
    return like(context, "LayerNormalization", *operands, **attrs)


@contrib("EmbedLayerNormalization")
def embed_norm(
    context: RuleContext,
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
    batch, length = context.ranked(ids, "the ids", 2)
    width = context.ranked(words, "the word table", 2)[1]
    if (segment_ids is None) != (segments is None):
        context.fail("segment ids and their table come together")
    for table, indices in ((words, ids), (segments, segment_ids), (positions, position_ids)):
        require_dims(context, table, "a table", None, width)
        if table is not None and indices is not None:
            broadcast_onto(context, indices, ids.dims, "the ids")
            require_in_range(context, table, 0, indices)
    if position_ids is None:
        fits = d.implies(d.ge(batch, 1), d.le(length, positions.dims[0]))
        context.require(fits, "every position must be in its table", (ids, 1), (positions, 0))
    require_dims(context, segment_ids, "the segment ids", batch, length)
    require_dims(context, mask, "the mask", batch, length)
    require_dims(context, scale, "the scale", width)
    require_dims(context, shift, "the shift", width)
    return [(batch, length, width), (batch,), (batch, length, width)]


@contrib("GroupNorm")
def group_norm(context: RuleContext, *operands: TensorType, groups: int, **attrs: Any) -> Results:
    return like(context, "GroupNormalization", *operands, num_groups=groups, **attrs)


@contrib("SkipGroupNorm")
def skip_group_norm(context: RuleContext, x: TensorType, *others: Any, **attrs: Any) -> Results:
    scale, shift, skip, *bias = others
    group_norm(context, x, scale, shift, **attrs)
    channels = x.dims[-1 if attrs["channels_last"] else 1]
    require_dims(context, bias[0] if bias else None, "the bias", channels)
    if skip.rank == 2:
        require_dims(context, skip, "the skip", x.dims[0], channels)
    else:
        broadcast_onto(context, skip, x.dims, "the skip")
    return [x, x]
