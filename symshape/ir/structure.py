"""Checking that a graph is well formed, whether or not it has types yet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from symshape.base.errors import Error
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Binding, Dims, Graph, Node, Value
from symshape.ir.ops import OPS, Trait, has_trait
from symshape.ir.types import dims_in, symbols_of
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Symbol


def check_structure(graph: Graph) -> None:
    """Raise an `Error` at the first fault. Whether the dims are right is for `verify` to say."""
    if len(graph.output_names) != len(graph.outputs):
        raise Error("the graph needs one name for each output")
    names = [value.name for value in graph.inputs]
    if len(set(names)) < len(names):
        raise Error(f"two inputs are named {max(names, key=names.count)!r}")
    _Scope(set(graph.input_symbols()) - {b.symbol for b in graph.binds}).graph(graph)


class _Scope:
    """The values and the symbols that exist at one point of a run."""

    def __init__(self, symbols: set[Symbol]) -> None:
        self.values: set[Value] = set()
        self.symbols = symbols

    def graph(self, graph: Graph) -> None:
        if graph.path is not None:
            self.mention([graph.path], "the condition of a body")
        self.define(graph.inputs, graph.binds)
        for node in graph.nodes:
            try:
                self.node(node)
            except Error as error:
                raise type(error)(f"{node.origin}: {error}") from None
        for requirement in graph.requirements:
            self.mention([requirement.condition], f"a requirement of {requirement.origin}")
        self.read(graph.outputs)
        # What a body defines ends with it.
        self.values.difference_update(graph.inputs, *(node.outputs for node in graph.nodes))
        self.symbols -= {b.symbol for node in graph.nodes for b in node.binds}
        self.symbols -= {b.symbol for b in graph.binds}

    def node(self, node: Node) -> None:
        self.read(value for value in node.inputs if value is not None)
        if has_trait(node, Trait.KERNEL):
            _check_kernel(node)
        if node.op in OPS:
            _check_signature(node)
        for key, attribute in node.attrs.items():
            if isinstance(attribute, Dims):
                self.mention(attribute, f"the attribute {key!r}")
        for body in node.bodies.values():
            self.graph(body)
        self.define(node.outputs, node.binds)

    def read(self, values: Iterable[Value]) -> None:
        for value in values:
            if value not in self.values:
                raise Error(f"the value {value.name!r} is read where it is not defined")

    def define(self, values: Sequence[Value], binds: Sequence[Binding]) -> None:
        for binding in binds:
            if binding.symbol in self.symbols:
                raise Error(f"the symbol {binding.symbol.name!r} is bound twice")
            if not _has_place(binding, values):
                raise Error(f"the symbol {binding.symbol.name!r} is bound to no axis that exists")
            self.symbols.add(binding.symbol)
        for binding in binds:
            bounds = [binding.low, binding.high or 0]
            self.mention(bounds, f"a bound of {binding.symbol.name!r}")
        for value in values:
            if value in self.values:
                raise Error(f"the value {value.name!r} is defined twice")
            self.values.add(value)
            if not symbols_of(value.type) <= self.symbols:
                self.mention(dims_in(value.type), f"the type of {value.name!r}")

    def mention(self, dims: Iterable[d.Dim], where: str) -> None:
        for dim in dims:
            if unbound := d.symbols_in(dim) - self.symbols:
                name = min(symbol.name for symbol in unbound)
                raise Error(f"{where} uses the symbol {name!r}, which nothing has bound by then")


def _has_place(binding: Binding, values: Sequence[Value]) -> bool:
    if not 0 <= binding.index < len(values):
        return False
    shape, axis = values[binding.index].shape, binding.axis
    return axis is None or (axis >= 0 and (shape is None or axis < len(shape)))


def _check_kernel(node: Node) -> None:
    body = node.bodies.get("body")
    if body is None or len(node.bodies) > 1 or node.inputs or body.inputs:
        raise Error("it must have one body, which reads its operands directly")
    if len(body.outputs) != len(node.outputs):
        raise Error("its body must have one output for each result")
    if node.binds or body.requirements or any(inner.binds for inner in body.nodes):
        raise Error("a kernel can neither bind a symbol nor have requirements")


def _check_signature(node: Node) -> None:
    definition = OPS[node.op]
    attrs = definition.complete(node.attrs)
    definition.check_counts(node.inputs, len(node.outputs))
    if set(node.bodies) != set(definition.bodies):
        raise Error(f"its bodies must be {list(definition.bodies)}")
    operands = [value.type if value else None for value in node.inputs]
    dtypes = definition.result_dtypes(operands, attrs, len(node.outputs))
    for value, dtype in zip(node.outputs, dtypes, strict=True):
        if UNKNOWN_DTYPE not in (dtype, value.dtype) and dtype != value.dtype:
            raise Error(f"its result {value.name!r} must have dtype {dtype}, not {value.dtype}")
