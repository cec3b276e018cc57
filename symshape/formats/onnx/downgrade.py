"""A node as one opset spells it: the reverse of `upgrade`, checked against ONNX's schemas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx.defs import OpSchema

from symshape.base.errors import Error
from symshape.formats.onnx.tensors import DTYPE_CODES
from symshape.formats.onnx.upgrade import MOVED
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Node, Value
from symshape.ir.operands import elements
from symshape.ir.ops import OPS
from symshape.ir.ops.control import STACKED
from symshape.ir.ops.registry import REQUIRED
from symshape.ir.types import OptionalType, SequenceType, Tensor, Type

INSTALLED_OPSET = onnx.defs.onnx_opset_version()


class OpsetTooOldError(Error):
    """Something cannot be written in an opset before `needed`."""

    def __init__(self, what: str, needed: int) -> None:
        super().__init__(f"{what} needs opset {needed}")
        self.needed = needed


@dataclass
class Spelling:
    """A node's operands and attributes on their way out. An operand may be a new constant."""

    node: Node
    opset: int
    inputs: list[Value | Tensor | None]
    attrs: dict[str, Any]


class _UnfitError(Exception):
    """The opset that is being tried cannot say this."""


@cache
def schema_of(op: str, opset: int) -> OpSchema | None:
    return onnx.defs.get_schema(op, opset) if onnx.defs.has(op, opset) else None


def spell(node: Node, opset: int) -> Spelling:
    """A node of one of our ops that is also ONNX's."""
    for candidate in range(opset, max(opset, INSTALLED_OPSET) + 1):
        try:
            spelling = _spell(node, candidate)
        except _UnfitError as error:
            reason = error
            continue
        if candidate > opset:
            raise OpsetTooOldError(str(node.origin), candidate)
        return spelling
    raise Error(f"{node.origin} cannot be written as ONNX: {reason}")


def _spell(node: Node, opset: int) -> Spelling:
    schema = schema_of(node.op, opset)
    if schema is None or schema.deprecated:
        raise _UnfitError(f"ONNX has no op {node.op}")
    attrs = {key: value for key, value in node.attrs.items() if key not in STACKED}
    spelling = Spelling(node, opset, list(node.inputs), attrs)
    _move_back(spelling)
    if special := _SPECIAL.get(node.op):
        special(spelling)
    while spelling.inputs and spelling.inputs[-1] is None:
        spelling.inputs.pop()
    spelling.attrs = _stated(node.op, spelling.attrs, schema)
    if not schema.min_input <= len(spelling.inputs) <= schema.max_input:
        raise _UnfitError(f"its {node.op} does not take {len(spelling.inputs)} operands")
    if len(node.outputs) > schema.max_output:
        raise _UnfitError(f"its {node.op} does not give {len(node.outputs)} results")
    _check_types(schema.inputs, spelling.inputs)
    _check_types(schema.outputs, node.outputs)
    return spelling


def _move_back(spelling: Spelling) -> None:
    for since, attribute, index, dtype in MOVED.get(spelling.node.op, ()):
        operand = spelling.node.operand(index)
        if spelling.opset >= since or operand is None:
            continue
        known = None if operand.shape is None else elements(operand)
        if known is None or not all(isinstance(element, int | float) for element in known):
            raise _UnfitError(f"{attribute} is no constant")
        schema = schema_of(spelling.node.op, spelling.opset)
        assert schema is not None
        listed = schema.attributes[attribute].type in (
            OpSchema.AttrType.INTS,
            OpSchema.AttrType.FLOATS,
        )
        if (listed and not known) or (dtype is None and operand.dtype != "float32"):
            raise _UnfitError(f"{attribute} does not fit an attribute")
        spelling.inputs[index] = None
        spelling.attrs[attribute] = tuple(known) if listed else known[0]


def _stated(op: str, attrs: dict[str, Any], schema: OpSchema) -> dict[str, Any]:
    """The attributes that differ from the schema's defaults, with dtypes as their codes."""
    stated = {}
    for key, value in attrs.items():
        spec, theirs = OPS[op].attributes.get(key), schema.attributes.get(key)
        is_ours = spec is not None and spec.default is not REQUIRED and value == spec.default
        if value is None or (theirs is None and is_ours):
            continue
        if theirs is None:
            raise _UnfitError(f"its {op} has no attribute {key}")
        written = DTYPE_CODES[value] if spec and spec.kind == "dtype" else value
        if theirs.default_value.type:
            if not _is_default(written, onnx.helper.get_attribute_value(theirs.default_value)):
                stated[key] = written
        elif theirs.required or not is_ours:
            stated[key] = written
    return stated


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, str):
        return bool(default == value.encode(errors="surrogateescape"))
    if isinstance(value, float):
        return bool(abs(value) < 1e38 and np.float32(value) == default)
    return bool(default == (list(value) if isinstance(value, tuple) else value))


def type_name(type_: Type | Tensor) -> str:
    """How a schema writes a type: `seq(tensor(float))`."""
    if isinstance(type_, OptionalType):
        return f"optional({type_name(type_.element)})"
    tensor = f"tensor({onnx.TensorProto.DataType.Name(DTYPE_CODES[type_.dtype]).lower()})"
    return f"seq({tensor})" if isinstance(type_, SequenceType) else tensor


def _check_types(
    slots: Sequence[OpSchema.FormalParameter], values: Sequence[Value | Tensor | None]
) -> None:
    for index, value in enumerate(values):
        slot = slots[min(index, len(slots) - 1)]
        if value is None:
            if slot.option != OpSchema.FormalParameterOption.Optional:
                raise _UnfitError(f"the operand {slot.name} cannot be absent")
        elif value.dtype != UNKNOWN_DTYPE:
            name = type_name(value.type if isinstance(value, Value) else value)
            if name not in slot.types:
                raise _UnfitError(f"{slot.name} cannot be a {name}")


def _softmax(spelling: Spelling) -> None:
    x, trailing = spelling.node.inputs[0], spelling.attrs.pop("trailing")
    last = (-1, len(x.shape) - 1) if x and x.shape else (-1,)
    if spelling.attrs["axis"] not in last and bool(trailing) != (spelling.opset < 13):
        raise _UnfitError("it spans other axes in this opset")


def _split(spelling: Spelling) -> None:
    if spelling.opset >= 18 and spelling.node.operand(1) is None:
        spelling.attrs["num_outputs"] = len(spelling.node.outputs)


def _resize(spelling: Spelling) -> None:
    if spelling.opset < 11:
        raise _UnfitError("it rounds in another way")
    if spelling.opset < 13:  # the region and the scales had to be there
        spelling.inputs += [None] * (3 - len(spelling.inputs))
        for index in (1, 2):
            spelling.inputs[index] = spelling.inputs[index] or Tensor.of([], "float32")


def _grid_sample(spelling: Spelling) -> None:
    if spelling.opset < 20:
        if len(spelling.node.output.shape or ()) != 4:
            raise _UnfitError("it takes only 2-D images")
        mode = spelling.attrs["mode"]
        spelling.attrs["mode"] = mode if mode == "nearest" else f"bi{mode}"


def _roi_align(spelling: Spelling) -> None:
    if spelling.opset < 16 and spelling.attrs.pop("coordinate_transformation_mode") == "half_pixel":
        raise _UnfitError("it cannot shift by half a pixel")


def _dft(spelling: Spelling) -> None:
    if spelling.opset < 20 and spelling.node.operand(2) is None:
        spelling.attrs["axis"] = -2


def _hamming_window(spelling: Spelling) -> None:
    if spelling.opset < 29 and (spelling.attrs.pop("alpha"), spelling.attrs.pop("beta")) != (
        25 / 46,
        21 / 46,
    ):
        raise _UnfitError("its coefficients are fixed")


def _group_norm(spelling: Spelling) -> None:
    if spelling.opset < 21:
        raise _UnfitError("its weights are for each group")


def _pad(spelling: Spelling) -> None:
    if spelling.opset < 19 and spelling.attrs["mode"] == "wrap":
        raise _UnfitError("it cannot wrap")


def _scatter(spelling: Spelling) -> None:
    if spelling.opset < 18 and spelling.attrs["reduction"] in ("max", "min"):
        raise _UnfitError("it cannot take extremes")


_SPECIAL: dict[str, Callable[[Spelling], None]] = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter),
    "Split": _split,
    "Resize": _resize,
    "GridSample": _grid_sample,
    "RoiAlign": _roi_align,
    "DFT": _dft,
    "HammingWindow": _hamming_window,
    "GroupNormalization": _group_norm,
    "Pad": _pad,
}
