"""ONNX's dtypes and tensors as ours."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from symshape.formats.onnx.names import text_of
from symshape.ir.errors import Error
from symshape.ir.types import NUMPY_DTYPES, UNKNOWN_DTYPE, Array, Tensor, dtype_name

DTYPE_NAMES: dict[int, str] = {
    code: dtype_name(helper.tensor_dtype_to_np_dtype(code)) if code else UNKNOWN_DTYPE
    for code in TensorProto.DataType.values()
}
DTYPE_CODES = {name: code for code, name in DTYPE_NAMES.items()}
_UNREADABLE = (
    *(onnx.checker.ValidationError, OSError, MemoryError),
    *(ValueError, TypeError, IndexError, OverflowError, RuntimeError),
)


def dtype_of(code: int) -> str:
    if code not in DTYPE_NAMES:
        raise Error(f"{code} is no ONNX element type")
    return DTYPE_NAMES[code]


def tensor_of(
    proto: TensorProto, folder: Path, raw_data: Callable[[], bytes] | None = None
) -> Tensor:
    """A constant whose elements stay where they are until something needs them."""
    dtype, shape = dtype_of(proto.data_type), tuple(proto.dims)
    if min(shape, default=0) < 0:
        raise Error(f"the tensor {proto.name!r} has a negative size")
    location = _location(proto)

    def read() -> Array:
        if location is not None and not os.path.lexists(folder / location):
            raise Error(
                f"the external data of the tensor {proto.name!r} is missing: "
                f"there is no file {location!r} in {folder}"
            )
        try:
            if raw_data is not None and dtype in NUMPY_DTYPES:
                return np.frombuffer(raw_data(), dtype).reshape(shape)
            source = proto
            if raw_data is not None or location is not None:  # the model is not to keep the data
                source = TensorProto(raw_data=raw_data() if raw_data else None)
                source.MergeFrom(proto)
            return numpy_helper.to_array(source, str(folder))
        except _UNREADABLE as error:
            raise Error(f"cannot read the data of the tensor {proto.name!r}: {error}") from None

    return Tensor(dtype, shape, read)


def _location(proto: TensorProto) -> str | None:
    """The file that holds a tensor's external data. A model may not name just any file."""
    if proto.data_location != TensorProto.EXTERNAL:
        return None
    location = text_of({x.key: x.value for x in proto.external_data}.get("location", ""))
    path = PurePath(os.path.normpath(location))
    if path.anchor or path.parts[:1] == ("..",) or "\0" in location:
        raise Error(
            f"the external data of the tensor {proto.name!r} is outside the model's folder: "
            f"{location!r}"
        )
    return location


def sparse_tensor_of(proto: onnx.SparseTensorProto, folder: Path) -> Tensor:
    values, indices = tensor_of(proto.values, folder), tensor_of(proto.indices, folder)
    if min(proto.dims, default=0) < 0:
        raise Error(f"the sparse tensor {proto.values.name!r} has a negative size")

    def read() -> Array:
        try:
            dense = np.zeros(tuple(proto.dims), values.array.dtype)
            if len(indices.shape) == 1:
                dense.flat[indices.array] = values.array
            else:
                dense[tuple(indices.array.T)] = values.array
        except _UNREADABLE as error:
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
    return set(filter(None, map(_location, tensors_in(model))))
