"""Softmax and the normalisations."""

from __future__ import annotations

from typing import Any

from symshape.infer.rules.elementwise import broadcast_onto
from symshape.infer.rules.reduce import along_axis, reduced
from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.types import TensorType

rule("Softmax LogSoftmax Hardmax LpNormalization")(along_axis)


@rule("LayerNormalization RMSNormalization")
def layer_norm(
    site: Site, x: TensorType, *weights: TensorType | None, axis: int, **_: Any
) -> Results:
    axis = site.axis(axis, x.rank)
    for what, weight in zip(("the scale", "the bias"), weights, strict=False):
        if weight is not None:
            broadcast_onto(site, weight, x.dims, what)
    statistics = reduced(x.dims, range(axis, x.rank), keepdims=1)
    return [x, statistics, statistics]


def _require_per_channel(site: Site, x: TensorType, axis: int, *weights: TensorType | None) -> None:
    for weight in weights:
        if weight is not None and weight.shape is not None:
            site.ranked(weight, "a weight", 1)
            site.same((weight, 0), (x, axis), "a weight needs one value for each channel")


@rule("InstanceNormalization")
def instance_norm(site: Site, x: TensorType, *weights: TensorType, **_: Any) -> Results:
    site.ranked(x, "the operand", 2, 64)
    _require_per_channel(site, x, 1, *weights)
    return x


@rule("GroupNormalization")
def group_norm(
    site: Site,
    x: TensorType,
    *weights: TensorType | None,
    num_groups: int,
    channels_last: int,
    **_: Any,
) -> Results:
    if num_groups < 1:
        site.fail(f"the number of groups must be positive, not {num_groups}")
    axis = -1 if channels_last else 1
    batch, *_rest = site.ranked(x, "the operand", 2, 64)
    _require_per_channel(site, x, axis, *weights)
    divides = d.eq(d.mod(x.dims[axis], num_groups), 0)
    site.require(divides, f"{num_groups} groups must divide the channels", (x, axis))
    return [x, (batch, num_groups), (batch, num_groups)]


@rule("BatchNormalization")
def batch_norm(site: Site, x: TensorType, *weights: TensorType, **_: Any) -> Results:
    if x.rank > 1:
        _require_per_channel(site, x, 1, *weights)
    return [x, weights[2], weights[3]]


@rule("MeanVarianceNormalization")
def mean_variance_norm(site: Site, x: TensorType, *, axes: tuple[int, ...], **_: Any) -> Results:
    site.axes(axes, x.rank)
    return x


@rule("LRN")
def lrn(site: Site, x: TensorType, *, size: int, **_: Any) -> Results:
    if size < 1:
        site.fail(f"its size must be positive, not {size}")
    return site.ranked(x, "the operand", 2, 64)
