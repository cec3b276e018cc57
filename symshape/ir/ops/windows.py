"""The one view through which convolutions and pools become products and reductions."""

from symshape.ir.ops.empty import PROPAGATES
from symshape.ir.ops.registry import define, required
from symshape.ir.ops.traits import Trait

# Ours: [N, C, *image] seen as [N, C, *kernel, *counts]. Every window lies inside the image.
define(
    "Windows",
    "x -> y",
    PROPAGATES,
    kernel=required("ints"),
    strides=required("ints"),
    dilations=required("ints"),
    counts=required("dims"),
    traits=Trait.VIEW | Trait.OVERLAPPING,
)
