"""symshape behind ONNX's standard back end interface, `onnx.backend.base`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from symshape.base.errors import Error
from symshape.formats.onnx.importer import import_model
from symshape.formats.onnx.tensors import DTYPE_CODES
from symshape.infer import infer
from symshape.ir.dtypes import dtype_name
from symshape.lower.backends.registry import compile_graph
from symshape.runtime.program import Program

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(BackendRep):
    def __init__(self, program: Program) -> None:
        self._program = program
        self._outputs = namedtupledict("Outputs", program.output_names)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """The outputs, by position or name, for one array, a list of them or a mapping."""
        results = self._program.run(_by_name(self._program.input_names, inputs))
        return self._outputs(*results)


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(listed) > len(names):
        raise Error(f"{len(listed)} values are too many for the inputs {list(names)}")
    return dict(zip(names, listed, strict=False))


def supports_device(device: str) -> bool:
    """Whether `device` is the CPU."""
    return device.partition(":")[0].upper() == "CPU"


def prepare(
    model: onnx.ModelProto,
    device: str = "CPU",
    *,
    backend: str = "auto",
    threads: int | None = None,
    **_: Any,
) -> BackendRep:
    """Compile a model once, for every size. `backend` and `threads` are those of `compile`."""
    if not isinstance(model, onnx.ModelProto):
        raise Error(f"the model must be an onnx.ModelProto, not a {type(model).__name__}")
    if not supports_device(device):
        raise Error(f"the device must be 'CPU', not {device!r}")
    return _Prepared(compile_graph(infer(import_model(model)), backend, threads))


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **_: Any) -> bool:
    """Whether `prepare` takes the model."""
    try:
        prepare(model, device, backend="numpy")
    except Error:
        return False
    return True


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...]:
    """Prepare a model and run it once."""
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Any = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Run one node on a value for each input that it names. The outputs' types are inferred."""
    feed = _by_name([name for name in node.input if name], inputs)
    declared = [_declare(name, value) for name, value in feed.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
    graph = helper.make_graph([node], "node", declared, outputs)
    return run_model(helper.make_model(graph, opset_imports=[opset]), feed, device, **options)


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    is_sequence = isinstance(value, list) and all(isinstance(x, np.ndarray) for x in value)
    array = np.asarray(value[0] if is_sequence and value else value)
    if (code := DTYPE_CODES.get(dtype_name(array.dtype))) is None:
        raise Error(f"the input {name!r} has the dtype {array.dtype}, which ONNX lacks")
    if is_sequence:
        return helper.make_tensor_sequence_value_info(name, code, None)
    return helper.make_tensor_value_info(name, code, array.shape)
