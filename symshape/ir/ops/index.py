"""Ops that read or write at positions given by a tensor."""

from symshape.ir.ops.empty import keeps, refuses
from symshape.ir.ops.registry import choice, define
from symshape.ir.ops.traits import Trait

_NO_INDEX = refuses("no index is in range of an empty axis.")
_DATA = keeps(0, (2,), "With no updates, the data as it is.")
_REDUCTION = choice("none", "add", "mul", "max", "min", "mean")

define("Gather GatherElements", "x indices:I -> y", _NO_INDEX, axis=0, traits=Trait.GATHER)
define(
    "GatherND", "x indices:I -> y", _NO_INDEX, batch_dims=0, traits=Trait.GATHER | Trait.INDEX_ROWS
)
define(
    "ScatterElements",
    "x indices:I updates -> y",
    _DATA,
    axis=0,
    reduction=_REDUCTION,
    traits=Trait.SCATTER,
)
define(
    "ScatterND",
    "x indices:I updates -> y",
    _DATA,
    reduction=_REDUCTION,
    traits=Trait.SCATTER | Trait.INDEX_ROWS,
)
