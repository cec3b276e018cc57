"""One walk over a typed graph that adds up its arithmetic, its weights and its live bytes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from symshape.analysis.cost.bounds import DimBounds
from symshape.analysis.cost.flops import flops_of
from symshape.analysis.cost.peaks import contenders, proved_contenders, undominated
from symshape.analysis.cost.roles import ValueRole, roles_of
from symshape.infer.forward import Replay
from symshape.ir.graph import Binding, Graph, Node, Value
from symshape.ir.ops import Trait, has_trait
from symshape.ir.requirements import Requirement
from symshape.ir.types import OptionalType, SequenceType, Shape, Type, UnknownShapeError
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol
from symshape.symbolic.dims.polynomial import Terms, add_terms, from_terms, terms
from symshape.symbolic.facts import Facts

_MOST_LISTED = 6


class OpCost(NamedTuple):
    """The nodes of one op type: their arithmetic, the weights they read, the bytes they write."""

    nodes: int = 0
    flops: Dim = 0
    parameter_bytes: int = 0
    result_bytes: Dim = 0


@dataclass
class Tally:
    by_op: dict[str, OpCost]
    peaks: list[Dim]  # the live bytes at each step that may be the greatest
    notes: list[str]
    node_flops: dict[Node, Dim]  # for one run of the node


@dataclass
class _Sums:
    """For one run of a graph or a body."""

    flops: dict[str, Dim] = field(default_factory=lambda: defaultdict(int))
    written: dict[str, Dim] = field(default_factory=lambda: defaultdict(int))
    peaks: list[Terms] = field(default_factory=list)


def bindings_of(graph: Graph) -> Iterator[Binding]:
    for node in graph.walk():
        yield from node.binds
        for body in node.bodies.values():
            yield from body.binds


def requirements_of(graph: Graph) -> Iterator[Requirement]:
    """The graph's requirements, and those of the bodies that sizes alone decide to run."""
    yield from graph.requirements
    for body in (body for node in graph.nodes for body in node.bodies.values()):
        if body.path is None:
            continue
        for inner in requirements_of(body):
            yield replace(inner, condition=d.implies(body.path, inner.condition))


def tally(graph: Graph, bounded: bool = True, exact: Collection[Symbol] = ()) -> Tally:
    """Count a typed graph. If `bounded`, sizes that data decides take their upper bounds.

    The `exact` ones stay in the formulas.
    """
    counter = _Counter(graph, bounded, exact)
    sums = counter.run(graph)
    nodes = Counter(node.op for node in graph.walk() if node.op != "Constant")
    weights = counter.weights(graph)
    by_op = {
        op: OpCost(nodes[op], sums.flops[op], weights[op], sums.written[op])
        for op in sorted({*nodes, *weights})
    }
    required = [r.condition for r in graph.requirements if r.kind != "exactness"]
    peaks = undominated(proved_contenders(sums.peaks, counter.facts), required)
    return Tally(by_op, peaks, counter.notes(), counter.node_flops)


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


class _Counter:
    def __init__(self, graph: Graph, bounded: bool, exact: Collection[Symbol]) -> None:
        self.roles = roles_of(graph)
        self.facts = Replay(graph, Facts()).facts
        self.bounds = DimBounds(
            [b for b in bindings_of(graph) if bounded and b.symbol not in exact]
        )
        self.node_flops: dict[Node, Dim] = {}
        self.gaps: dict[str, dict[str, None]] = defaultdict(dict)

    def note(self, gap: str, name: str) -> None:
        self.gaps[gap][name] = None

    def notes(self) -> list[str]:
        for symbol in sorted(self.bounds.used, key=str):
            self.note("Sizes that data decides count at their upper bounds", symbol.name)
        return [f"{gap}: {_listed(list(names))}." for gap, names in self.gaps.items()]

    def bytes_of(self, type_: Type) -> Dim:
        if isinstance(type_, OptionalType):
            return self.bytes_of(type_.element)
        if isinstance(type_, SequenceType):
            if type_.items is not None:
                return d.total(map(self.bytes_of, type_.items))
            dims = (None,) if type_.shape is None else (*type_.shape, type_.length)
        else:
            dims = (type_.count,) if type_.shape is None else type_.shape
        if None in dims or not (bits := type_.dtype.bits):
            raise UnknownShapeError
        return d.ceildiv(d.prod([bits, *map(self.bounds.upper, cast(Shape, dims))]), 8)

    def size(self, value: Value) -> Dim:
        try:
            return self.bytes_of(value.type)
        except UnknownShapeError:
            self.note("Memory leaves out values of unknown size", value.name)
            return 0

    def weights(self, graph: Graph) -> Counter[str]:
        """Each constant goes to the first op that applies it to an activation."""
        user: dict[Value, str] = {}
        totals: Counter[str] = Counter()
        for node in reversed(list(graph.walk())):
            op = node.op
            if node.outputs and self.roles[node.output] is ValueRole.CONSTANT:
                op = next((user[value] for value in node.outputs if value in user), op)
            if node.op == "Constant":
                totals[op] += int(self.size(node.output))
            user.update((value, op) for value in node.inputs if value is not None)
        return totals

    def run(self, graph: Graph) -> _Sums:
        """The inputs are live throughout, and a result until its last reader has finished."""
        sums, last = _Sums(), self.last_reads(graph)
        live = terms(d.total(map(self.size, graph.inputs)))
        sums.peaks.append(live)
        expiring: dict[int, list[Dim]] = defaultdict(list)
        for step, node in enumerate(graph.nodes):
            if node.outputs and self.roles[node.output] is ValueRole.ACTIVATION:
                inner = self.count(node, sums)
                sums.peaks += (add_terms(live, peak) for peak in inner)
                for value in () if _shares_memory(node) else node.outputs:
                    size = self.size(value)
                    sums.written[node.op] = d.add(sums.written[node.op], size)
                    live = add_terms(live, terms(size))
                    expiring[last.get(value, step)].append(size)
                sums.peaks.append(live)
            for size in expiring.pop(step, ()):
                live = add_terms(live, terms(size), -1)
        sums.peaks = contenders(sums.peaks, self.facts)
        return sums

    @staticmethod
    def last_reads(graph: Graph) -> dict[Value, int]:
        """The last step that needs each value's elements, by itself or through a view."""
        last = dict.fromkeys(graph.outputs, len(graph.nodes))
        for step, node in reversed(list(enumerate(graph.nodes))):
            until = last.get(node.output, step) if _shares_memory(node) else step
            for value in () if has_trait(node, Trait.GIVES_SIZES) else node.reads():
                last[value] = max(last.get(value, until), until)
        return last

    def count(self, node: Node, sums: _Sums) -> list[Terms]:
        """Add a node's arithmetic, and give the peaks inside its bodies."""
        if node.bodies:
            return self.count_bodies(node, sums)
        try:
            flops = flops_of(node, self.bounds.upper)
        except UnknownShapeError:
            self.note("FLOPs leave out nodes of unknown rank", node.origin.name or node.op)
        else:
            if flops is None:
                self.note("FLOPs leave out ops that have no count", node.op)
            elif flops != 0:
                self.node_flops[node] = flops
                sums.flops[node.op] = d.add(sums.flops[node.op], flops)
        return []

    def count_bodies(self, node: Node, sums: _Sums) -> list[Terms]:
        bodies = list(node.bodies.values())
        inner = [self.run(body) for body in bodies]
        peaks = [peak for part in inner for peak in part.peaks]
        path = bodies[0].path
        if node.op != "If":
            trips = self.trips(node)

            def combine(dims: list[Dim]) -> Dim:
                return d.mul(trips, d.total(dims))

        elif path is None or self.bounds.affects(path):
            self.note(
                "Where data picks a branch, each op counts as in the branch where it costs more",
                str(node.origin),
            )

            def combine(dims: list[Dim]) -> Dim:
                return d.maximum(*dims)

        else:
            peaks = [
                terms(d.select(taken, from_terms(peak), 0))
                for part, taken in zip(inner, (path, d.negate(path)), strict=True)
                for peak in part.peaks
            ]

            def combine(dims: list[Dim]) -> Dim:
                return d.select(path, *dims)

        for totals, parts in (
            (sums.flops, [part.flops for part in inner]),
            (sums.written, [part.written for part in inner]),
        ):
            for op in {op for part in parts for op in part}:
                totals[op] = d.add(totals[op], combine([part[op] for part in parts]))
        return peaks

    def trips(self, node: Node) -> Dim:
        """How often a body runs: at most, for a loop that may stop early."""
        trips = _trip_limit(node)
        if trips is None:
            self.note("A body that runs an unknown number of times counts once", str(node.origin))
            return 1
        if node.op == "Loop" and node.operand(1) is not None:
            self.note("A loop counts as if it ran to its trip limit", str(node.origin))
        return self.bounds.upper(trips)


_ENDLESS = 2**31 - 1  # exporters write a `while` as a loop with a huge trip limit


def _trip_limit(node: Node) -> Dim | None:
    if node.op == "Loop":
        limit = node.operand(0)
        contents = None if limit is None else limit.tensor.contents
        trips = None if contents is None else contents.item()
        if trips is None or (isinstance(trips, int) and trips >= _ENDLESS):
            return None
        return d.maximum(trips, 0)
    if node.op == "Scan":
        shape = node.reads()[len(node.inputs) - 1].shape
        return shape[(node.attrs["scan_input_axes"] or (0,))[-1]] if shape else None
    first = node.reads()[0].type
    return first.length if isinstance(first, SequenceType) else None


def _shares_memory(node: Node) -> bool:
    """Whether the result is the whole operand under other strides."""
    strided = Trait.KEEPS_ORDER | Trait.PERMUTES_AXES | Trait.BROADCAST
    return has_trait(node, strided, unless=Trait.MAY_FILL)
