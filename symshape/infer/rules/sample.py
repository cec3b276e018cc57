"""Sampling an image at computed positions."""

from __future__ import annotations

from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.rules.operands import require_dims, stated_sizes
from symshape.infer.rules.pool import pooled_regions
from symshape.ir.types import TensorType

_BATCH = "the batch sizes must be equal"


@rule("GridSample")
def grid_sample(context: RuleContext, x: TensorType, grid: TensorType, **_: Any) -> Results:
    channels = context.ranked(x, "the image", 3, 64)[1]
    context.ranked(grid, "the grid", x.rank)
    context.same((grid, -1), x.rank - 2, "a grid point has one coordinate for each spatial axis")
    return (context.same((x, 0), (grid, 0), _BATCH), channels, *grid.dims[1:-1])


@rule("AffineGrid")
def affine_grid(context: RuleContext, theta: TensorType, size: TensorType, **_: Any) -> Results:
    batch, _channels, *sizes = context.elements(size)
    if len(sizes) not in (2, 3):
        context.fail(f"size must have 4 or 5 values, not {len(sizes) + 2}")
    require_dims(context, theta, "theta", batch, len(sizes), len(sizes) + 1)
    sizes = stated_sizes(context, size, 2 + len(sizes), start=2)
    return (batch if theta.shape is None else theta.dims[0], *sizes, len(sizes))


@rule("RoiAlign")
def roi_align(
    context: RuleContext,
    x: TensorType,
    rois: TensorType,
    batch_indices: TensorType,
    *,
    output_height: int,
    output_width: int,
    **_: Any,
) -> Results:
    shape = pooled_regions(context, x, rois, 4, (output_height, output_width))
    require_dims(
        context, batch_indices, "batch_indices", *shape[:1], reason="each region names one image"
    )
    return shape


@rule("RoiAlignChannelsLast")
def roi_align_channels_last(
    context: RuleContext, x: TensorType, *regions: TensorType, **attrs: Any
) -> Results:
    batch, height, width, channels = context.ranked(x, "the image", 4)
    image = TensorType(x.dtype, (batch, channels, height, width))
    shape = roi_align(context, image, *regions, **attrs)
    assert isinstance(shape, tuple)
    return (shape[0], *shape[2:], channels)
