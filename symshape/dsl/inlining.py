"""Calling a graph in array code: its nodes are copied, with the operands' sizes for its symbols."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from symshape.base.errors import Error, ShapeError
from symshape.base.wording import unknown_name
from symshape.dsl import calls
from symshape.dsl.operands import kind_of, lift
from symshape.dsl.value import Value
from symshape.infer.forward import inline
from symshape.ir import graph as ir
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol
from symshape.symbolic.dims.polynomial import linear_in


def call_graph(graph: ir.Graph, operands: Sequence[Any], named: Mapping[str, Any]) -> list[Value]:
    call = calls.Call(graph.name or "a graph", (*operands, *named.values()), needs_graph=True)
    with call.adding() as w:
        given = list(map(_accepted, graph.inputs, _in_order(graph, operands, named)))
        axes = [
            (formal.name, axis, *sizes)
            for formal, actual in zip(graph.inputs, given, strict=True)
            if (shape := _declared(formal).shape) is not None
            for axis, sizes in enumerate(zip(shape, actual._shape, strict=True))
        ]
        sizes = _solved([(formula, size) for _, _, formula, size in axes])
        for name, axis, formula, size in axes:
            reason = f"axis {axis} of the input {name!r} must be {d.show(formula)}"
            calls.require(d.eq(d.substitute(formula, sizes), size), reason, size)
        for symbol, size in sizes.items():
            calls.require(d.ge(size, 0), f"the size {d.show(symbol)} must not be negative", size)
        return list(map(calls.wrapped, inline(w.builder, graph, [x._ir for x in given], sizes)))


def _in_order(graph: ir.Graph, operands: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    names = [x.name for x in graph.inputs]
    if len(operands) > len(names) or named.keys() & names[: len(operands)]:
        raise Error(f"too many operands for the inputs {names}")
    for name in named.keys() - names:
        raise unknown_name("input", name, names)
    given = {**dict(zip(names, operands, strict=False)), **named}
    if missing := [name for name in names if name not in given]:
        raise Error(f"the input {missing[0]!r} is missing")
    return [given[name] for name in names]


def _declared(formal: ir.Value) -> TensorType:
    if not isinstance(type_ := formal.declared or formal.type, TensorType):
        raise Error(f"the input {formal.name!r} is {type_}, and array code has only tensors")
    return type_


def _accepted(formal: ir.Value, operand: Any) -> Value:
    """As in a run, only Python's numbers change their dtype."""
    type_, kind = _declared(formal), kind_of(operand)
    fits = type_.dtype.is_float or (kind is int and type_.dtype.is_integer)
    value = lift(operand, type_.dtype if isinstance(kind, type) and fits else None)
    if type_.dtype not in (UNKNOWN_DTYPE, value._dtype):
        raise Error(f"the input {formal.name!r} must have dtype {type_.dtype}, not {value.dtype}")
    if type_.shape is not None and type_.rank != value.ndim:
        raise ShapeError(f"the input {formal.name!r} must be {type_}, but has shape {value.shape}")
    return value


def _solved(equations: Sequence[tuple[Dim, Dim]]) -> dict[Symbol, Dim]:
    """The symbols of some formulas, from what each formula comes to. The simplest go first."""
    sizes: dict[Symbol, Dim] = {}
    pending = sorted(equations, key=lambda equation: d.size(equation[0]))
    while pending := [pair for pair in pending if d.symbols_in(pair[0]) - sizes.keys()]:
        before = len(sizes)
        for formula, size in pending:
            if len(unknown := d.symbols_in(formula) - sizes.keys()) == 1:
                (symbol,) = unknown
                slope, rest = linear_in(formula, symbol) or (0, 0)
                if isinstance(slope, int) and slope and symbol not in d.symbols_in(rest):
                    sizes[symbol] = d.floordiv(d.sub(size, d.substitute(rest, sizes)), slope)
        if len(sizes) == before:
            raise Error(f"the operands do not tell the sizes in {d.show(pending[0][0])}")
    return sizes
