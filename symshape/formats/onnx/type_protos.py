"""Our types as ONNX's, with each formula written into a `dim_param`."""

from __future__ import annotations

from collections.abc import Iterable

import onnx

from symshape.base.errors import Error
from symshape.formats.onnx.declared import NAMELESS
from symshape.formats.onnx.tensors import DTYPE_CODES
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Graph
from symshape.ir.types import OptionalType, SequenceType, Type, dims_in
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol


class TypeWriter:
    """Writes the types of one typed graph, bodies included: a symbol has one spelling in all."""

    def __init__(self, graph: Graph) -> None:
        values = [*graph.inputs]
        for node in graph.walk():
            values += node.outputs
            values += (value for body in node.bodies.values() for value in body.inputs)
        types = {type_ for value in values for type_ in (value.type, value.declared) if type_}
        self.aliases = _needed_aliases({dim for type_ in types for dim in dims_in(type_)})
        self._texts: dict[Dim, str] = {}

    def text(self, dim: Dim) -> str:
        if dim not in self._texts:
            self._texts[dim] = d.show(dim, lambda symbol: self.aliases.get(symbol, symbol.name))
        return self._texts[dim]

    def proto(self, type_: Type) -> onnx.TypeProto:
        proto = onnx.TypeProto()
        self.write(type_, proto)
        return proto

    def value_info(self, name: str, type_: Type) -> onnx.ValueInfoProto:
        return onnx.ValueInfoProto(name=name, type=self.proto(type_))

    def write(self, type_: Type, proto: onnx.TypeProto) -> None:
        """Overwrite `proto`, but for its denotations, and its dtype where ours is unknown."""
        if isinstance(type_, OptionalType):
            self.write(type_.element, proto.optional_type.elem_type)
            return
        if isinstance(type_, SequenceType):
            proto = proto.sequence_type.elem_type
        if type_.dtype.entries:
            key, value = (DTYPE_CODES[dtype] for dtype in type_.dtype.entries)
            proto.map_type.key_type = key
            proto.map_type.value_type.CopyFrom(onnx.helper.make_tensor_type_proto(value, ()))
            return
        if type_.dtype != UNKNOWN_DTYPE:
            proto.tensor_type.elem_type = DTYPE_CODES[type_.dtype]
        if type_.shape is None:
            if proto.HasField("tensor_type"):
                proto.tensor_type.ClearField("shape")
            return
        shape = proto.tensor_type.shape
        shape.SetInParent()
        if len(shape.dim) != len(type_.shape):
            del shape.dim[:]
            for _ in type_.shape:
                shape.dim.add()
        for dim, place in zip(type_.shape, shape.dim, strict=True):
            self.write_dim(dim, place)

    def write_dim(self, dim: Dim | None, place: onnx.TensorShapeProto.Dimension) -> None:
        if isinstance(dim, int) and 0 <= dim < 2**63:
            place.dim_value = dim
        elif dim is None or isinstance(dim, int):
            place.ClearField("value")
        else:
            place.dim_param = self.text(dim)


def _needed_aliases(dims: Iterable[Dim]) -> dict[Symbol, str]:
    """Aliases for the odd names that are part of a formula, or could be mistaken for one."""
    symbols: set[Symbol] = set()
    in_formulas: set[Symbol] = set()
    for dim in dims:
        symbols |= d.symbols_in(dim)
        if not isinstance(dim, Symbol):
            in_formulas |= d.symbols_in(dim)
    aliases = d.aliases(symbols)
    names = symbols | {d.symbol(alias) for alias in aliases.values()}
    return {
        symbol: alias
        for symbol, alias in aliases.items()
        if alias != symbol.name and (symbol in in_formulas or _is_misread(symbol, names))
    }


def _is_misread(symbol: Symbol, names: set[Symbol]) -> bool:
    if symbol.name in NAMELESS or symbol.name != symbol.name.strip():
        return True
    try:
        reading = d.parse(symbol.name)
    except Error:
        return False
    return bool(reading != symbol) and d.symbols_in(reading) <= names
