"""Resizing. An empty `roi`, `scales` or `sizes` counts as absent, as it did in opset 11."""

from symshape.ir.ops.empty import refuses
from symshape.ir.ops.registry import INTS, choice, define

define(
    "Resize",
    "x roi?:_ scales?:float32 sizes?:int64 -> y",
    refuses("an empty axis cannot grow."),
    antialias=0,
    axes=INTS,
    coordinate_transformation_mode=choice(
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
        "tf_half_pixel_for_nn",  # only opset 11 has it
    ),
    cubic_coeff_a=-0.75,
    exclude_outside=0,
    extrapolation_value=0.0,
    keep_aspect_ratio_policy=choice("stretch", "not_larger", "not_smaller"),
    mode=choice("nearest", "linear", "cubic"),
    nearest_mode=choice("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
)
