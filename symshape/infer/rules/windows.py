"""The sliding-window views, and the depthwise product."""

from __future__ import annotations

from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.ir.graph import Dims
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d

Ints = tuple[int, ...]


@rule("Windows")
def windows(
    context: RuleContext,
    x: TensorType,
    *,
    kernel: Ints,
    strides: Ints,
    dilations: Ints,
    counts: Dims,
) -> Results:
    sizes = context.ranked(x, "the image", 2 + len(kernel))[2:]
    if min((*kernel, *strides, *dilations), default=1) < 1:
        context.fail("the kernel, the strides and the dilations must be positive")
    for size, taps, stride, dilation, count in zip(
        sizes, kernel, strides, dilations, counts, strict=True
    ):
        last = d.add(d.mul(d.sub(count, 1), stride), (taps - 1) * dilation)
        inside = d.any_of([d.eq(count, 0), d.all_of([d.ge(count, 1), d.lt(last, size)])])
        context.require(inside, "every window must lie inside the image", size)
    return (*x.dims[:2], *kernel, *counts)


@rule("Patches")
def patches(
    context: RuleContext,
    x: TensorType,
    padding: TensorType | None = None,
    *,
    before: Dims,
    after: Dims,
    **attrs: Any,
) -> Results:
    batch, *sizes, channels = context.ranked(x, "the image", 2 + len(attrs["kernel"]))
    if padding is not None:
        context.ranked(padding, "the padding", 0)
    padded = map(d.total, zip(before, sizes, after, strict=True))
    windows(context, TensorType(x.dtype, (batch, channels, *padded)), **attrs)
    return (batch, *attrs["counts"], *attrs["kernel"], channels)


@rule("Depthwise DepthwiseInteger")
def depthwise(context: RuleContext, patches: TensorType, weights: TensorType) -> Results:
    taps, channels = context.ranked(weights, "the weights", 2)
    if patches.shape is None or len(patches.shape) < 2:
        context.fail("the patches must have a known rank of at least 2")
    context.same(patches.dims[-2], taps, "there must be a weight for each tap")
    same = context.same(patches.dims[-1], channels, "there must be weights for each channel")
    return (*patches.dims[:-2], same)
