"""Softmax and the normalisations."""

import math

from symshape.ir.dtypes import FLOAT32
from symshape.ir.ops.empty import PROPAGATES, computes, fills
from symshape.ir.ops.registry import Attribute, choice, define, required

_STASH = Attribute("dtype", FLOAT32)

# `trailing` is the meaning before opset 13: all axes from `axis` on count as one.
define("Softmax LogSoftmax Hardmax", "x:F -> y:F", PROPAGATES, axis=-1, trailing=0)
define(
    "LayerNormalization",
    "x:F scale:F bias?:F -> y:F mean?:stash_type inverse_deviation?:stash_type",
    fills(math.nan, text="The result is empty too; the saved statistics of an empty row are nan."),
    axis=-1,
    epsilon=1e-5,
    stash_type=_STASH,
)
define(
    "RMSNormalization", "x:F scale:G -> y:G", PROPAGATES, axis=-1, epsilon=1e-5, stash_type=_STASH
)
define("InstanceNormalization", "x:F scale:F bias:F -> y:F", PROPAGATES, epsilon=1e-5)
# The seed op adds to ONNX's: optional weights, channels last, and the saved statistics.
define(
    "GroupNormalization",
    "x:F scale?:F bias?:F -> y:F mean?:F variance?:F",
    fills(0, text="The result is empty too; the saved mean and variance are 0."),
    num_groups=required("int"),
    epsilon=1e-5,
    stash_type=_STASH,
    channels_last=0,
)
define(
    "BatchNormalization",
    "x:F scale:G bias:G mean:U variance:U -> y:F running_mean?:U running_variance?:U",
    computes("The result is empty too; in training the running statistics are nan."),
    epsilon=1e-5,
    momentum=0.9,
    training_mode=0,
)
define("LpNormalization", "x:F -> y:F", PROPAGATES, axis=-1, p=choice(2, 1))
define("MeanVarianceNormalization", "x:F -> y:F", PROPAGATES, axes=(0, 2, 3), epsilon=1e-9)
define("LRN", "x:F -> y:F", PROPAGATES, size=required("int"), alpha=1e-4, beta=0.75, bias=1.0)
