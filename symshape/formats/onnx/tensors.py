"""ONNX's dtypes and tensors as ours."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from symshape.ir.errors import Error
from symshape.ir.types import UNKNOWN_DTYPE, Array, Tensor, dtype_name

DTYPE_NAMES: dict[int, str] = {
    code: dtype_name(helper.tensor_dtype_to_np_dtype(code)) if code else UNKNOWN_DTYPE
    for code in TensorProto.DataType.values()
}
DTYPE_CODES = {name: code for code, name in DTYPE_NAMES.items()}


def dtype_of(code: int) -> str:
    if code not in DTYPE_NAMES:
        raise Error(f"{code} is no ONNX element type")
    return DTYPE_NAMES[code]


def tensor_of(proto: TensorProto, folder: Path) -> Tensor:
    """A constant whose elements stay where they are until something needs them."""
    if min(proto.dims, default=0) < 0:
        raise Error(f"the tensor {proto.name!r} has a negative size")

    def read() -> Array:
        source = proto
        if proto.data_location == TensorProto.EXTERNAL:  # reading would pull the data into it
            source = TensorProto()
            source.CopyFrom(proto)
        try:
            return numpy_helper.to_array(source, str(folder))
        except (onnx.checker.ValidationError, OSError, ValueError, TypeError) as error:
            raise Error(f"cannot read the data of the tensor {proto.name!r}: {error}") from None

    return Tensor(dtype_of(proto.data_type), proto.dims, read)


def sparse_tensor_of(proto: onnx.SparseTensorProto, folder: Path) -> Tensor:
    values, indices = tensor_of(proto.values, folder), tensor_of(proto.indices, folder)

    def read() -> Array:
        dense = np.zeros(tuple(proto.dims), values.array.dtype)
        try:
            if len(indices.shape) == 1:
                dense.flat[indices.array] = values.array
            else:
                dense[tuple(indices.array.T)] = values.array
        except (IndexError, ValueError) as error:
            raise Error(f"the sparse tensor {proto.values.name!r} is malformed: {error}") from None
        return dense

    return Tensor(values.dtype, proto.dims, read)


def tensors_in(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """Every tensor that a model stores, in its bodies and functions too."""
    graphs, nodes = [model.graph], [node for f in model.functions for node in f.node]
    while graphs or nodes:
        if graphs:
            graph = graphs.pop()
            yield from graph.initializer
            yield from (t for s in graph.sparse_initializer for t in (s.values, s.indices))
            nodes += graph.node
            continue
        for attribute in nodes.pop().attribute:
            if attribute.type == onnx.AttributeProto.TENSOR:
                yield attribute.t
            elif attribute.type == onnx.AttributeProto.GRAPH:
                graphs.append(attribute.g)


def external_files(model: onnx.ModelProto) -> set[str]:
    """The files that hold a model's external data, relative to its folder."""
    return {
        entry.value
        for tensor in tensors_in(model)
        if tensor.data_location == TensorProto.EXTERNAL
        for entry in tensor.external_data
        if entry.key == "location"
    }
