"""Ops that place elements by a pattern: triangles, blocks, one-hot rows, cache slots."""

from symshape.ir.ops.empty import PROPAGATES, fills, keeps
from symshape.ir.ops.registry import INTS, choice, define, required
from symshape.ir.ops.traits import Trait

define("Trilu", "x k?:int64 -> y", PROPAGATES, upper=1, traits=Trait.KEEPS_ZEROS)
define("OneHot", "indices:U depth:V values -> y", PROPAGATES, axis=-1, traits=Trait.GROWS)
define(
    "DepthToSpace SpaceToDepth",
    "x -> y",
    PROPAGATES,
    blocksize=required("int"),
    mode=choice("DCR", "CRD"),
    traits=Trait.VIEW,
)
define(
    "ReverseSequence",
    "x lengths:int64 -> y",
    PROPAGATES,
    batch_axis=choice(1, 0),
    time_axis=choice(0, 1),
)
define("CenterCropPad", "x shape:I -> y", fills(0), axes=INTS)
define(
    "TensorScatter",
    "cache update starts?:int64 -> y",
    keeps(0, (1,), "With no update, the cache as it is."),
    axis=-2,
    mode=choice("linear", "circular"),
)
