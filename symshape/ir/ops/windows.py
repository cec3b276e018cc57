"""The ops through which convolutions and pools become products and reductions."""

from symshape.ir.ops.empty import PROPAGATES, bias, fills
from symshape.ir.ops.registry import define, required
from symshape.ir.ops.traits import Trait

# Ours: [N, C, *image] seen as [N, C, *kernel, *counts]. Every window lies inside the image.
# Stored files may hold it, though no pass makes it.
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

# Ours: [N, *image, C] seen as [N, *counts, *kernel, C], once the image has been padded.
define(
    "Patches",
    "x padding? -> y",
    bias(1, (0,), "The padding."),
    kernel=required("ints"),
    strides=required("ints"),
    dilations=required("ints"),
    before=required("dims"),
    after=required("dims"),
    counts=required("dims"),
    traits=Trait.OVERLAPPING,
)

# Ours: the sum over the taps of [..., taps, C] times [taps, C].
define("Depthwise", "patches weights -> y", fills(0, (0, 1)), traits=Trait.CONTRACTION)
define(
    "DepthwiseInteger",
    "patches:uint8 weights:int16 -> y:int32",
    fills(0, (0, 1)),
    traits=Trait.CONTRACTION,
)
