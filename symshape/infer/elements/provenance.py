"""Where run-time data comes from, so that every size that it decides gets the same symbol."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from symshape.base.errors import Error
from symshape.infer.elements.numbering import Numbering
from symshape.ir.graph import Node, Value
from symshape.ir.ops import Trait, has_trait
from symshape.symbolic.dims import Dim

_LONGEST_TABLE = 1 << 20  # of positions; a longer constant is a weight, and is not read


def _keeps_elements(node: Node) -> bool:
    if node.op == "Cast" and (x := node.inputs[0]) is not None:
        return x.dtype in (node.output.dtype, "bool") or (
            (x.dtype, node.output.dtype) == ("int32", "int64")
        )
    if has_trait(node, Trait.BROADCAST) and (x := node.inputs[0]) is not None:
        return None not in (x.shape, node.output.shape) and x.tensor.size == node.output.tensor.size
    return has_trait(node, Trait.KEEPS_ORDER, unless=Trait.MAY_FILL)


def _length(value: Value | None) -> int | None:
    shape = None if value is None else value.shape
    return shape[0] if shape and len(shape) == 1 and isinstance(shape[0], int) else None


def _step_back(node: Node, index: int) -> tuple[Value | None, int]:
    """The operand, and the position in it, that element `index` of the result is a copy of."""
    if _keeps_elements(node):
        return node.inputs[0], index
    if node.op == "Concat":
        for part in node.inputs:
            if (length := _length(part)) is None:
                break
            if index < length:
                return part, index
            index -= length
    elif node.op == "Gather" and (length := _length(node.inputs[0])):
        positions = getattr(node.inputs[1] and node.inputs[1].type, "contents", None)
        if positions is not None and isinstance(at := positions.flat[index], int):
            return node.inputs[0], at % length
    return None, 0


def element_identity(numbering: Numbering, value: Value, index: int) -> Hashable:
    """Equal for two elements only if they are the same number in every run."""
    asked, traced = (value, index), numbering.elements
    while (value, index) not in traced and (node := numbering.producers.get(value)):
        source, position = _step_back(node, index)
        if source is None:
            break
        value, index = source, position
    traced[asked] = traced.get((value, index)) or (numbering.number(value), index)
    return traced[asked]


def progression(numbering: Numbering, value: Value) -> tuple[Dim, Dim] | None:
    """`(first, step)`, if the integers of a tensor count up or down evenly, as positions do."""
    while (node := numbering.producers.get(value)) and _keeps_elements(node):
        value = node.inputs[0] or value
    if node is None or value.dtype not in ("int32", "int64"):
        return None
    if node.op == "Range":
        first, _, step = (getattr(x and x.type, "contents", None) for x in node.inputs)
        if first is None or step is None or first.item() is None or step.item() is None:
            return None
        return first.item(), step.item()
    if node.op != "Constant" or not 2 <= node.attrs["value"].size <= _LONGEST_TABLE:
        return None
    try:
        elements = node.attrs["value"].array.ravel()
    except Error:  # its file is absent
        return None
    steps = np.diff(elements)
    return (int(elements[0]), int(steps[0])) if (steps == steps[0]).all() else None


def mask_source(numbering: Numbering, value: Value) -> Value:
    """The earliest value that has as many nonzero elements as this one."""
    while node := numbering.producers.get(value):
        to_bool = node.op == "Cast" and value.dtype == "bool"
        if not (to_bool or has_trait(node, Trait.PERMUTES_AXES) or _keeps_elements(node)):
            break
        value = node.inputs[0] or value
    return value
