"""Following a size back to the inputs, through only the nodes that changed it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from symshape.analysis.computed import ComputedSizes
from symshape.analysis.results import Result
from symshape.base.errors import Error
from symshape.infer.builder import Builder
from symshape.infer.elements.contents import Ratio
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.ops import OPS
from symshape.ir.types import TensorType, dims_in
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol

_AXES = ("axis", "axes")


class Place(NamedTuple):
    """Where a size is: on an axis of a value or, if `axis` is None, among its elements."""

    value: Value
    axis: int | None
    dim: Dim


@dataclass(frozen=True)
class TraceStep(Result):
    """`node` first gives `size`, on `axis` of `tensor` or, if that is None, as an element of it.

    An input has no node. A step that depends on `data` has a size that only a run can tell.
    """

    size: Dim
    formula: Dim
    tensor: str
    axis: int | None
    node: str | None
    op: str | None
    data: bool


class Tracer:
    def __init__(self, graph: Graph) -> None:
        self._makers = {value: node for node in graph.walk() for value in node.outputs}
        self._order = {value: index for index, value in enumerate(self._makers)}
        self._declared = {value: value.declared or value.type for value in graph.inputs}
        self._computed = ComputedSizes(graph).expressions
        self._probed: dict[Node, tuple[Node, dict[Symbol, Place]] | None] = {}

    def steps(self, start: Place, sizes: Mapping[Symbol, int]) -> tuple[TraceStep, ...]:
        """The inputs, constants and nodes that a size rests on, in run order."""
        changes: dict[Place, None] = {}
        pending, seen = [start], {start}
        while pending:
            place = pending.pop()
            sources = self._sources(place)
            same = next((source for source in sources if source.dim == place.dim), None)
            # A number that was only stated becomes a size at the node that applies it.
            if same is None or (isinstance(place.dim, int) and _is_applied(same, place)):
                changes[place] = None
            for source in sources if same is None else [same]:
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        ordered = sorted(changes, key=lambda p: (self._order.get(p.value, -1), p.axis or 0))
        steps: dict[object, TraceStep] = {}
        for place in ordered:  # a formula that is worked out twice is shown once
            key = place if isinstance(place.dim, int) else place.dim
            steps.setdefault(key, self._step(place, sizes))
        return tuple(steps.values())

    def _step(self, place: Place, sizes: Mapping[Symbol, int]) -> TraceStep:
        value, axis, dim = place
        node = self._makers.get(value)
        name, op = node.origin[:2] if node else (None, None)
        bound = node is not None and any(binding.symbol == dim for binding in node.binds)
        data = bound and dim not in self._computed
        return TraceStep(d.substitute(dim, sizes), dim, value.name, axis, name, op, data)

    def _sources(self, place: Place) -> list[Place]:
        """The sizes in the operands that this one may come from, the likeliest first."""
        node = self._makers.get(place.value)
        if node is None or any(binding.symbol == place.dim for binding in node.binds):
            return []
        operands = [*node.reads(), *(v for body in node.bodies.values() for v in body.outputs)]
        axes, elements = list(axes_of(operands)), list(elements_of(_less_axes(node, operands)))
        if isinstance(place.dim, int):
            return self._sources_of_number(node, place, axes, elements)
        symbols = d.symbols_in(place.dim)
        aligned = sorted(axes, key=lambda source: _from_the_end(source) != _from_the_end(place))
        ordered = [*elements, *aligned] if place.axis is None else [*aligned, *elements]
        related: dict[Dim, Place] = {}
        for source in ordered:
            if d.symbols_in(source.dim) & symbols:
                related.setdefault(source.dim, source)
        within = [source for dim, source in related.items() if d.symbols_in(dim) <= symbols]
        return within or list(related.values())

    def _sources_of_number(
        self, node: Node, place: Place, axes: list[Place], elements: list[Place]
    ) -> list[Place]:
        """Equal numbers may be so by chance, so the node's own rule says which axes count."""
        stated = [source for source in elements if source.dim == place.dim]
        if (probe := self._probe(node)) is None:
            return stated or [s for s in axes if _from_the_end(s) == _from_the_end(place)]
        copy, places = probe
        result = copy.outputs[node.outputs.index(place.value)]
        if place.axis is not None:
            formulas: list[Dim | None] = list((result.shape or ())[place.axis : place.axis + 1])
        else:
            pairs = zip(_contents(place.value), _contents(result), strict=False)
            formulas = [formula for number, formula in pairs if number == place.dim][:1]
        symbols = frozenset().union(*(d.symbols_in(f) for f in formulas if f is not None))
        used = [source for symbol, source in places.items() if symbol in symbols]
        return used or stated or (elements if place.axis is None else [])

    def _probe(self, node: Node) -> tuple[Node, dict[Symbol, Place]] | None:
        if node not in self._probed:
            self._probed[node] = None if node.bodies else _with_a_symbol_on_each_axis(node)
        return self._probed[node]


def _with_a_symbol_on_each_axis(node: Node) -> tuple[Node, dict[Symbol, Place]] | None:
    builder, places = Builder(), dict[Symbol, Place]()

    def general(value: Value) -> Value:
        type_ = value.type
        if isinstance(type_, TensorType) and type_.shape and not _holds_sizes(node, type_):
            own = {d.symbol(f"axis {n}"): p for n, p in enumerate(axes_of([value]), len(places))}
            places.update(own)
            type_ = TensorType(type_.dtype, tuple(own))
        return builder.input(value.name, type_)

    operands = [value and general(value) for value in node.inputs]
    try:
        with warnings.catch_warnings(action="ignore"):
            names = [value.name for value in node.outputs]
            copy = builder.add(node.op, operands, node.attrs, node.origin, names)
    except Error:
        return None
    return None if builder.gave_up else (copy, places)


def _holds_sizes(node: Node, type_: TensorType) -> bool:
    return type_.contents is not None and (not type_.dtype.is_float or node.op == "Resize")


def _is_applied(source: Place, result: Place) -> bool:
    return source.axis is None and result.axis is not None


def _less_axes(node: Node, operands: Sequence[Value]) -> list[Value]:
    """The number of an axis may equal a size, but is never where that comes from."""
    slots = OPS[node.op].operands if node.op in OPS else ()
    numbering = [v for slot, v in zip(slots, node.inputs, strict=False) if slot.name in _AXES]
    return [value for value in operands if value not in numbering]


def _from_the_end(place: Place) -> int | None:
    return None if place.axis is None else len(place.value.shape or ()) - place.axis


def _contents(value: Value) -> Sequence[Dim | None]:
    """The elements that are sizes; a float that came from sizes counts as its numerator."""
    if not isinstance(value.type, TensorType) or value.type.contents is None:
        return []
    elements = (e.top if isinstance(e, Ratio) else e for e in value.type.contents.flat)
    return [None if isinstance(e, float) or d.is_condition(e) else e for e in elements]


def axes_of(values: Iterable[Value]) -> Iterator[Place]:
    for value in values:
        yield from (Place(value, axis, dim) for axis, dim in enumerate(value.shape or ()))


def elements_of(values: Iterable[Value]) -> Iterator[Place]:
    """The sizes that values hold other than on an axis: in elements, ranges and sequences."""
    for value in values:
        if isinstance(value.type, TensorType):
            dims = [*_contents(value), *(value.type.span or ()), value.type.count]
        else:
            dims = list(dims_in(value.type))
        yield from (Place(value, None, dim) for dim in dict.fromkeys(dims) if dim is not None)
