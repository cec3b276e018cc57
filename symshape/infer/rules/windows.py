"""The sliding-window view."""

from __future__ import annotations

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
