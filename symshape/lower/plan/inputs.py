"""A call's inputs: how they are described to the runtime, and the sizes that their shapes bind."""

from __future__ import annotations

from collections.abc import Iterator

from symshape.base.errors import Error
from symshape.ir.graph import Graph, Value
from symshape.ir.types import OptionalType, SequenceType, TensorType
from symshape.lower.plan.ir import BindInput, CheckInput, Instruction
from symshape.runtime.inputs import Input
from symshape.symbolic import dims as d
from symshape.symbolic.dims.polynomial import linear_in


def describe_input(value: Value) -> Input:
    type_ = value.declared or value.type
    held = type_.element if isinstance(type_, OptionalType) else type_
    dims = (type_.shape or ()) if isinstance(type_, TensorType) else ()
    symbols = sorted({symbol for dim in dims for symbol in d.symbols_in(dim)}, key=str)
    return Input(
        value.name,
        str(type_),
        held.dtype,
        rank=None if held.shape is None else len(held.shape),
        is_sequence=isinstance(held, SequenceType),
        is_optional=held is not type_,
        symbols=tuple(symbols),
    )


def bind_inputs(graph: Graph) -> Iterator[Instruction]:
    declared = enumerate(value.declared or value.type for value in graph.inputs)
    shapes = {
        i: type_.shape for i, type_ in declared if isinstance(type_, TensorType) and type_.shape
    }
    axes = [(dim, i, axis) for i, shape in shapes.items() for axis, dim in enumerate(shape)]
    unbound = set(graph.input_symbols())
    for dim, index, axis in sorted(axes, key=lambda place: d.size(place[0])):
        if len(missing := d.symbols_in(dim) & unbound) == 1:
            (symbol,) = missing
            slope, rest = linear_in(dim, symbol) or (0, 0)
            if isinstance(slope, int) and slope and symbol not in d.symbols_in(rest):
                yield BindInput(symbol, index, axis, slope, rest)
                unbound.remove(symbol)
    if unbound:
        raise Error(f"no input's shape tells the size of {min(map(d.show, unbound))}")
    yield from (CheckInput(index, shape) for index, shape in shapes.items())
