"""Convolutions."""

from typing import Any

from symshape.ir.ops.empty import bias, fills
from symshape.ir.ops.registry import INTS, choice, define
from symshape.ir.ops.traits import Trait

AUTO_PAD = choice("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
WINDOW: dict[str, Any] = {"dilations": INTS, "pads": INTS, "strides": INTS}
CONV: dict[str, Any] = {"auto_pad": AUTO_PAD, "group": 1, "kernel_shape": INTS, **WINDOW}
CONV["traits"] = Trait.CONVOLUTION

define("Conv", "x:F w:F bias?:F -> y:F", bias(2), **CONV)
define(
    "ConvTranspose",
    "x:F w:F bias?:F -> y:F",
    bias(2),
    **CONV,
    output_padding=INTS,
    output_shape=INTS,
)
define(
    "DeformConv",
    "x:F w:F offset:F bias?:F mask?:F -> y:F",
    bias(3),
    **WINDOW,
    group=1,
    kernel_shape=INTS,
    offset_group=1,
    traits=Trait.CONVOLUTION,
)
define("Col2Im", "x image_shape:int64 block_shape:int64 -> y", fills(0), **WINDOW)
