"""Inference over a whole graph: one forward pass, then what was learnt late is applied early."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from symshape.base import limits
from symshape.base.collector import collector_paused
from symshape.base.errors import Error, LimitError, Notice, ShapeError
from symshape.infer.builder import Builder
from symshape.infer.elements import contents
from symshape.infer.memo import Memo
from symshape.infer.state import GraphState
from symshape.ir.graph import Binding, Dims, Graph, Node, Value
from symshape.ir.requirements import Origin, Requirement
from symshape.ir.types import TensorType, Type
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol
from symshape.symbolic.facts import Facts

ASSUMPTION = Origin("", "an assumption")


@collector_paused()
def infer(
    source: Graph,
    *,
    dims: Mapping[Symbol, Dim] | None = None,
    inputs: Mapping[str, Type] | None = None,
    assume: Iterable[Cond] = (),
) -> Graph:
    """A typed copy of `source`, node for node. Of its types, only the inputs' are trusted.

    `inputs` overrides declared types, and `dims` then replaces symbols everywhere.
    """
    builder = _forward(source, dims or {}, inputs or {}, assume)
    if builder.gave_up and builder.graph.requirements:
        # A rank may follow from a requirement that came after it was needed.
        with warnings.catch_warnings(action="ignore", category=Notice):
            builder = _forward(builder.graph, {}, {}, ())
    _settle(builder.graph, Facts())
    return builder.graph


def _forward(
    source: Graph, dims: Mapping[Symbol, Dim], inputs: Mapping[str, Type], assume: Iterable[Cond]
) -> Builder:
    builder = Builder(source.name)
    builder.graph.metadata = source.metadata
    builder.renamed.update(dims)
    for value in source.inputs:
        declared = inputs.get(value.name) or value.declared or value.type
        declared = contents.map_dims(declared, lambda dim: d.substitute(dim, dims))
        builder.copies[value] = builder.input(value.name, declared)
    if inputs:
        _rename_overridden(source, builder)
    for condition in assume:
        builder.require(assumed(condition).substituted(dims))
    _copy(source, builder)
    return builder


def assumed(condition: Cond) -> Requirement:
    return Requirement(condition, ASSUMPTION, f"{d.show(condition)} was assumed", (), "assumed")


def _rename_overridden(source: Graph, builder: Builder) -> None:
    """A symbol that no input declares any more stands for the dim that has taken its place."""
    declared = set(builder.graph.input_symbols())
    for old, new in zip(source.inputs, builder.graph.inputs, strict=True):
        before, after = getattr(old.declared or old.type, "shape", None) or (), new.shape or ()
        for symbol, dim in zip(before, after, strict=False):
            if isinstance(symbol, Symbol) and symbol not in declared and len(before) == len(after):
                builder.renamed.setdefault(symbol, dim)


def infer_body(
    outer: GraphState,
    source: Graph,
    inputs: Sequence[Type],
    path: Cond | None = None,
    binds: Sequence[Binding] = (),
) -> Builder:
    """A builder that holds a typed copy of a body, and the facts at that body's end.

    `path` is when the body runs, or None if data decides; `binds` are its inputs' own symbols. A
    body that cannot run is no error here: it gets the requirement False.
    """
    builder = Builder(source.name, outer)
    if builder.nesting > limits.NESTING:
        raise LimitError(f"bodies are nested deeper than the limit of {limits.NESTING}")
    if len(inputs) != len(source.inputs):
        raise Error(f"the body {source.name!r} must have {len(inputs)} inputs")
    builder.root.passes[source] += 1
    if builder.root.passes[source] > limits.BODY_PASSES:
        raise LimitError(
            f"the loops around the body {source.name!r} take more than the limit of "
            f"{limits.BODY_PASSES} passes to settle"
        )
    builder.graph.path, builder.graph.binds = path, tuple(binds)
    _enter(builder.graph, builder.facts)
    if builder.facts.impossible:
        builder.facts = outer.facts.fork()
        builder.graph.path = False
        builder.graph.binds = tuple(binding._replace(low=0, high=None) for binding in binds)
    for value, type_ in zip(source.inputs, inputs, strict=True):
        builder.copies[value] = builder.input(value.name, type_)
    _rename(builder, source.binds, inputs)
    _copy(source, builder)
    return builder


def _rename(builder: Builder, binds: Iterable[Binding], types: Sequence[Type]) -> None:
    """Note what the source's data-dependent symbols are called, or equal, in the copy."""
    for symbol, index, axis, _, _ in binds:
        type_ = types[index]
        if not isinstance(type_, TensorType):
            continue
        if axis is None and type_.contents is not None:
            builder.renamed[symbol] = type_.contents.item()
        elif axis is not None and axis < len(type_.shape or ()):
            builder.renamed[symbol] = type_.dims[axis]


def inline(
    builder: Builder, source: Graph, operands: Sequence[Value], sizes: Mapping[Symbol, Dim]
) -> list[Value]:
    """Add a graph's nodes and requirements, with these in place of its inputs and their symbols."""
    with _copying(builder, [source], sizes):
        builder.copies.update(zip(source.inputs, operands, strict=True))
        return _copy_nodes(source, builder)


def add_with_bodies(
    builder: Builder,
    op: str,
    operands: Sequence[Value | None],
    origin: Origin,
    count: int,
    bodies: Mapping[str, Graph],
    **attrs: Any,
) -> tuple[Value, ...]:
    """Add a node with `count` results, whose bodies read the builder's own values."""
    with _copying(builder, bodies.values(), {}):
        return builder.add(op, operands, attrs, origin, [""] * count, bodies).outputs


@contextmanager
def _copying(
    builder: Builder, sources: Iterable[Graph], sizes: Mapping[Symbol, Dim]
) -> Iterator[None]:
    """What the sources capture stays as it is, and their symbols mean nothing to a later copy."""
    before = builder.copies, builder.renamed
    builder.copies = {value: value for source in sources for value in source.captures()}
    builder.renamed = dict(sizes)
    builder.root.passes.clear()  # each copy is a new piece of work
    try:
        yield
    finally:
        builder.copies, builder.renamed = before


def _copy(source: Graph, builder: Builder) -> None:
    builder.graph.outputs = _copy_nodes(source, builder)
    builder.graph.output_names = list(source.output_names)


def _copy_nodes(source: Graph, builder: Builder) -> list[Value]:
    copies, renamed, checks = builder.copies, builder.renamed, source.checks()

    def carry(requirements: Iterable[Requirement]) -> None:
        for requirement in requirements:
            try:
                builder.require(requirement.substituted(renamed))
            except ShapeError:
                if builder.outer is None:
                    numbers = {s: size for s, size in renamed.items() if isinstance(size, int)}
                    raise requirement.violation(numbers) from None
                builder.graph.requirements.append(replace(requirement, condition=False, sizes=()))

    carry(checks[None])
    for node in source.nodes:
        attrs = node.attrs
        if renamed:
            attrs = {
                key: Dims(d.substitute(dim, renamed) for dim in x) if isinstance(x, Dims) else x
                for key, x in attrs.items()
            }
        operands = [value and copies[value] for value in node.inputs]
        names = [value.name for value in node.outputs]
        copy = builder.add(node.op, operands, attrs, node.origin, names, node.bodies)
        copies.update(zip(node.outputs, copy.outputs, strict=True))
        if node.binds:
            _rename(builder, node.binds, [value.type for value in copy.outputs])
            carry(checks.get(node, ()))
    return [copies[value] for value in source.outputs]


def _enter(body: Graph, facts: Facts) -> None:
    facts.assume(body.path is None or body.path)
    for binding in body.binds:
        facts.bind(binding.symbol, binding.bounds)


class Replay:
    """The facts that a run has checked by the time it reaches each node of a typed graph.

    Only these may simplify a node's dims: a later check comes too late to guard a kernel.
    """

    def __init__(self, graph: Graph, outer: Facts) -> None:
        self.facts = outer.fork()
        self._outer, self._checks = outer, graph.checks()
        _enter(graph, self.facts)
        self._learn(self._checks[None])

    def after(self, node: Node) -> None:
        for binding in node.binds:
            self.facts.bind(binding.symbol, binding.bounds)
        if node.binds:
            self._learn(self._checks.get(node, ()))

    def _learn(self, requirements: Iterable[Requirement]) -> None:
        for requirement in requirements:
            if requirement.kind != "exactness":
                self.facts.assume(requirement.condition)
        if self.facts.impossible:  # no run gets here, and contradictory facts prove anything
            self.facts = self._outer.fork()


def _settle(graph: Graph, outer: Facts) -> None:
    replay = Replay(graph, outer)
    memo = Memo(replay.facts)
    for value in graph.inputs:
        value.type = memo.current(value.type)
    for node in graph.nodes:
        for body in node.bodies.values():
            _settle(body, replay.facts)
        replay.after(node)
        if node.binds:
            memo = Memo(replay.facts)
        for value in node.outputs if node.op != "Constant" else ():
            value.type = memo.current(value.type)
