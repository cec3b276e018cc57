"""Ours: checks on data, and sizes that data states. Compiled code needs them apart from the op."""

from symshape.base.faults import Fault
from symshape.ir.ops.empty import PROPAGATES, computes
from symshape.ir.ops.registry import define, required
from symshape.ir.ops.traits import Trait

# `x`, or the fault where `valid` is false.
define(
    "Checked",
    "x valid:bool -> y",
    PROPAGATES,
    fault=required("str", *Fault.__members__),
    traits=Trait.ELEMENTWISE,
)
# An empty tensor with an axis of each size, which binds their symbols. A high of -1 is none.
define(
    "Bind",
    "sizes*:int64 -> y:bool",
    computes("Each size must have one element."),
    lows=required("dims"),
    highs=required("dims"),
)
