"""Sampling an image at computed positions."""

from symshape.ir.ops.empty import PROPAGATES, computes, fills
from symshape.ir.ops.registry import choice, define

define(
    "GridSample",
    "x grid:G -> y",
    fills(0),
    align_corners=0,
    mode=choice("linear", "nearest", "cubic"),
    padding_mode=choice("zeros", "border", "reflection"),
)
define("AffineGrid", "theta:F size:int64 -> grid:F", PROPAGATES, align_corners=0)
define(
    "RoiAlign RoiAlignChannelsLast",  # the second is ours
    "x:F rois:F batch_indices:int64 -> y:F",
    computes("0 from an image without pixels; a region of an absent image is an error."),
    coordinate_transformation_mode=choice("half_pixel", "output_half_pixel"),
    mode=choice("avg", "max"),
    output_height=1,
    output_width=1,
    sampling_ratio=0,
    spatial_scale=1.0,
)
