"""The sliding-window view."""

from __future__ import annotations

from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.graph import Dims
from symshape.ir.types import TensorType

Ints = tuple[int, ...]


@rule("Windows")
def windows(
    site: Site, x: TensorType, *, kernel: Ints, strides: Ints, dilations: Ints, counts: Dims
) -> Results:
    sizes = site.ranked(x, "the image", 2 + len(kernel))[2:]
    if min((*kernel, *strides, *dilations), default=1) < 1:
        site.fail("the kernel, the strides and the dilations must be positive")
    for size, taps, stride, dilation, count in zip(
        sizes, kernel, strides, dilations, counts, strict=True
    ):
        last = d.add(d.mul(d.sub(count, 1), stride), (taps - 1) * dilation)
        inside = d.any_of([d.eq(count, 0), d.all_of([d.ge(count, 1), d.lt(last, size)])])
        site.require(inside, "every window must lie inside the image", size)
    return (*x.dims[:2], *kernel, *counts)
