"""Sequences and optionals."""

from symshape.ir.dtypes import FLOAT32
from symshape.ir.ops.empty import NO_OPERAND, computes, refuses
from symshape.ir.ops.registry import Attribute, define, required

_KEPT = computes("An empty tensor is an item like any other.")
_NO_ITEM = refuses("an empty sequence has no item.")

define("SequenceEmpty", "-> items:seq", NO_OPERAND, dtype=Attribute("dtype", FLOAT32))
define("SequenceConstruct", "tensors* -> items:seq", _KEPT)
define("SequenceInsert", "items:seq x position?:I -> longer:seq", _KEPT)
define("SequenceErase", "items:seq position?:I -> shorter:seq", _NO_ITEM)
define("SequenceAt", "items:seq position:I -> y:_", _NO_ITEM)
define("SequenceLength", "items:seq -> length:int64", NO_OPERAND)
define("SplitToSequence", "x sizes?:I -> items:seq", _KEPT, axis=0, keepdims=1)
define("ConcatFromSequence", "items:seq -> y:_", _NO_ITEM, axis=required("int"), new_axis=0)

define("Optional", "x?:any -> y:any", _KEPT, type=Attribute("type"))
define("OptionalHasElement", "x?:any -> present:bool", NO_OPERAND)
define("OptionalGetElement", "x:any -> y:any", _KEPT)
