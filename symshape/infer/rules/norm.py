"""Softmax and the normalisations."""

from __future__ import annotations

from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.rules.elementwise import broadcast_onto
from symshape.infer.rules.reduce import along_axis
from symshape.ir.operands import reduced
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d

rule("Softmax LogSoftmax Hardmax LpNormalization")(along_axis)


@rule("LayerNormalization RMSNormalization")
def layer_norm(
    context: RuleContext, x: TensorType, *weights: TensorType | None, axis: int, **_: Any
) -> Results:
    axis = context.axis(axis, x.rank)
    for what, weight in zip(("the scale", "the bias"), weights, strict=False):
        if weight is not None:
            broadcast_onto(context, weight, x.dims, what)
    statistics = reduced(x.dims, range(axis, x.rank), keepdims=1)
    return [x, statistics, statistics]


def _require_per_channel(
    context: RuleContext, x: TensorType, axis: int, *weights: TensorType | None
) -> None:
    for weight in weights:
        if weight is not None and weight.shape is not None:
            context.ranked(weight, "a weight", 1)
            context.same((weight, 0), (x, axis), "a weight needs one value for each channel")


@rule("InstanceNormalization")
def instance_norm(context: RuleContext, x: TensorType, *weights: TensorType, **_: Any) -> Results:
    context.ranked(x, "the operand", 2, 64)
    _require_per_channel(context, x, 1, *weights)
    return x


@rule("GroupNormalization")
def group_norm(
    context: RuleContext,
    x: TensorType,
    *weights: TensorType | None,
    num_groups: int,
    channels_last: int,
    **_: Any,
) -> Results:
    if num_groups < 1:
        context.fail(f"the number of groups must be positive, not {num_groups}")
    axis = -1 if channels_last else 1
    batch, *_rest = context.ranked(x, "the operand", 2, 64)
    _require_per_channel(context, x, axis, *weights)
    divides = d.eq(d.mod(x.dims[axis], num_groups), 0)
    context.require(divides, f"{num_groups} groups must divide the channels", (x, axis))
    return [x, (batch, num_groups), (batch, num_groups)]


@rule("BatchNormalization")
def batch_norm(context: RuleContext, x: TensorType, *weights: TensorType, **_: Any) -> Results:
    if x.rank > 1:
        _require_per_channel(context, x, 1, *weights)
    return [x, weights[2], weights[3]]


@rule("MeanVarianceNormalization")
def mean_variance_norm(
    context: RuleContext, x: TensorType, *, axes: tuple[int, ...], **_: Any
) -> Results:
    context.axes(axes, x.rank)
    return x


@rule("LRN")
def lrn(context: RuleContext, x: TensorType, *, size: int, **_: Any) -> Results:
    if size < 1:
        context.fail(f"its size must be positive, not {size}")
    return context.ranked(x, "the operand", 2, 64)
