"""Binding the sizes from the shapes of a call's inputs."""

from __future__ import annotations

from collections.abc import Iterator

from symshape.base.errors import Error
from symshape.ir.graph import Graph
from symshape.ir.types import TensorType
from symshape.lower.plan.ir import BindInput, CheckInput, Instruction
from symshape.symbolic import dims as d
from symshape.symbolic.dims.polynomial import linear_in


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
