"""Reductions and running totals."""

import math

from symshape.ir.ops.empty import PROPAGATES, fills, refuses
from symshape.ir.ops.registry import define
from symshape.ir.ops.traits import Trait

for _names, _empty in {
    "ReduceSum ReduceSumSquare ReduceL1 ReduceL2": fills(0),
    "ReduceProd": fills(1),
    "ReduceMean": fills(math.nan),
    "ReduceMax": fills("lowest"),
    "ReduceMin": fills("highest"),
    "ReduceLogSum ReduceLogSumExp": fills("lowest"),
}.items():
    define(
        _names,
        "x axes?!:int64 -> y",
        _empty,
        keepdims=1,
        noop_with_empty_axes=0,
        traits=Trait.REDUCTION,
    )

define(
    "ArgMax ArgMin",
    "x -> y:int64",
    refuses("an empty axis has no extreme."),
    axis=0,
    keepdims=1,
    select_last_index=0,
)
define("CumSum", "x axis!:I -> y", PROPAGATES, exclusive=0, reverse=0, traits=Trait.KEEPS_ZEROS)
define("CumProd", "x axis!:I -> y", PROPAGATES, exclusive=0, reverse=0)
define("LogCumSumExp", "x:F -> y:F", PROPAGATES, axis=0)
