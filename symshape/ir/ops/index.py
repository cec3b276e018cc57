"""Ops that read or write at positions given by a tensor."""

from symshape.ir.ops.empty import keeps, refuses
from symshape.ir.ops.registry import choice, define

_NO_INDEX = refuses("no index is in range of an empty axis.")
_DATA = keeps(0, (2,), "With no updates, the data as it is.")
_REDUCTION = choice("none", "add", "mul", "max", "min", "mean")

define("Gather GatherElements", "x indices:I -> y", _NO_INDEX, axis=0)
define("GatherND", "x indices:I -> y", _NO_INDEX, batch_dims=0)
define("ScatterElements", "x indices:I updates -> y", _DATA, axis=0, reduction=_REDUCTION)
define("ScatterND", "x indices:I updates -> y", _DATA, reduction=_REDUCTION)
