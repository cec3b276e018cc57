"""Where the dims of a tensor, or the sizes in a requirement, come from."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from symshape.analysis.results import Result
from symshape.analysis.shorthand import Shorthand
from symshape.analysis.trace import Place, Tracer, TraceStep, axes_of, elements_of
from symshape.base.wording import printable, section, table
from symshape.infer.builder import Builder
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.requirements import OperandSize, Origin, Requirement
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol


@dataclass(frozen=True)
class Trace(Result):
    """One size, on `axis` of `tensor` where it has a place, and the steps that lead to it."""

    size: Dim
    formula: Dim
    tensor: str | None
    axis: int | None
    steps: tuple[TraceStep, ...]


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    """`subject` is a tensor with its type, or a requirement; `node` made it."""

    subject: str
    node: str | None
    op: str | None
    reason: str | None
    traces: tuple[Trace, ...]

    def __repr__(self) -> str:
        source = "an input" if self.op is None else str(Origin(self.node or "", self.op))
        header = [printable(self.subject), printable(f"  from {source}")]
        header[1] += printable(f": {self.reason}") if self.reason else ""
        return "\n".join([*header, *trace_lines(self.traces)])


def trace_lines(traces: Sequence[Trace]) -> list[str]:
    formulas = (step.formula for trace in traces for step in trace.steps)
    shorthand = Shorthand(formulas)
    lines = []
    for trace in traces:
        size = shorthand.show(trace.size)
        title = f"Axis {trace.axis} of {trace.tensor!r} is {size}"
        if trace.axis is None:
            verb = "works out" if trace.steps else "asks for"
            title = (
                f"The node {'is given the value' if trace.tensor else verb + ' the size'} {size}"
            )
        rows = [
            (
                formula if step.size == step.formula else f"{formula} = {d.show(step.size)}",
                _source(step),
            )
            for step in trace.steps
            for formula in [shorthand.show(step.formula)]
        ]
        lines += ["", printable(title), *table(rows)]
    return lines + section("Where", ((" = ".join(pair),) for pair in shorthand.definitions))


def _source(step: TraceStep) -> str:
    where = "an element" if step.axis is None else f"axis {step.axis}"
    if step.op in (None, "Constant"):
        return f"{where} of the {'constant' if step.op else 'input'} {step.tensor!r}"
    origin = str(Origin(step.node or "", step.op or ""))
    return f"{origin}, from the data" if step.data else origin


def explain_tensor(graph: Graph, name: str, value: Value) -> Explanation:
    tracer = Tracer(graph)
    maker = next((node for node in graph.walk() if value in node.outputs), None)
    node, op = maker.origin[:2] if maker else (None, None)
    traces = tuple(
        Trace(place.dim, place.dim, name, place.axis, tracer.steps(place, {}))
        for place in axes_of([value])
    )
    reason = None if value.shape is not None else _why_unknown(graph, value)
    return Explanation(f"{name}: {value.type}", node, op, reason, traces)


def _why_unknown(graph: Graph, value: Value) -> str | None:
    if getattr(value.type, "shape", ()) is not None:
        return None
    makers = {result: node for node in graph.walk() for result in node.outputs}
    while (node := makers.get(value)) is not None:
        unknown = [v for v in node.reads() if getattr(v.type, "shape", ()) is None]
        if not unknown:
            return f"the rank is unknown from {node.origin} on"
        value = unknown[0]
    return f"the input {value.name!r} has no declared shape"


def trace_requirement(
    graph: Graph, requirement: Requirement, sizes: Mapping[Symbol, int]
) -> tuple[Trace, ...]:
    """The sizes that a requirement is about, in a graph from `as_first_met`."""
    tracer = Tracer(graph)
    nodes = [node for node in graph.walk() if node.origin == requirement.origin]
    operands = [value for node in nodes for value in node.reads()] if nodes else graph.inputs
    places = [*axes_of(operands), *elements_of(operands)]
    involved = requirement.sizes or [
        OperandSize(dim)
        for dim in dict.fromkeys(place.dim for place in places)
        if d.symbols_in(dim) & requirement.symbols()
    ]
    traces = []
    for size in involved:
        place = next(_places_of(size, places), None)
        steps = tracer.steps(place, sizes) if place else ()
        if place is None:  # the rule worked it out, from the operands' sizes that it mentions
            parts = {p.dim: p for p in places if d.symbols_in(p.dim) & d.symbols_in(size.dim)}
            steps = tuple(dict.fromkeys(s for p in parts.values() for s in tracer.steps(p, sizes)))
        tensor, axis = (place.value.name, place.axis) if place else (None, None)
        traces.append(Trace(d.substitute(size.dim, sizes), size.dim, tensor, axis, steps))
    return tuple(traces)


def _places_of(size: OperandSize, places: Sequence[Place]) -> Iterator[Place]:
    tests: Iterable[Callable[[Place], bool]] = (
        lambda place: (
            (place.value.name, place.axis) == (size.tensor, size.axis) and place.dim == size.dim
        ),
        lambda place: (
            size.axis is not None and (place.value.name, place.axis) == (size.tensor, size.axis)
        ),
        lambda place: place.axis is None and place.dim == size.dim,
        lambda place: place.dim == size.dim and not isinstance(size.dim, int),
    )
    return (place for test in tests for place in places if test(place))


def as_first_met(graph: Graph) -> Graph:
    """The graph with each type as it was before later requirements simplified it.

    `requires seq <= 512` has turned the `min(seq, 512)` that caused it into `seq`.
    """
    builder = Builder(graph.name)
    copies = builder.copies
    for value in graph.inputs:
        copies[value] = builder.input(value.name, value.declared or value.type)
    for requirement in graph.requirements:
        if requirement.kind == "assumed":
            builder.require(requirement)
    with warnings.catch_warnings(action="ignore"):
        for node in graph.nodes:
            copies.update(zip(node.outputs, _added(builder, node).outputs, strict=True))
    return builder.graph


def _added(builder: Builder, node: Node) -> Node:
    operands = [value and builder.copies[value] for value in node.inputs]
    names = [value.name for value in node.outputs]
    return builder.add(node.op, operands, node.attrs, node.origin, names, node.bodies)
