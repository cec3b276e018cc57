"""Checking the typed graph that a pass returns: its structure, its ops and its types.

A type is at fault only where there are sizes that the graph accepts and that show it. What the
prover cannot settle, and no search finds an example of, passes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from symshape.base import limits
from symshape.base.errors import Error, LimitError, ShapeError
from symshape.infer.builder import Builder
from symshape.infer.context import RULES, RuleContext
from symshape.infer.forward import Replay
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.ops import Trait, data_operands, has_trait
from symshape.ir.requirements import Requirement
from symshape.ir.structure import check_structure
from symshape.ir.types import TensorType, Type, symbols_of
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol
from symshape.symbolic.facts import Facts
from symshape.symbolic.search import find_sizes

# What a loop is given, its body's input, and what the body gives back.
_Carried = tuple[Value | None, Value, Value]


def verify(graph: Graph, before: Graph | None = None) -> None:
    """Raise an `Error` at the first fault.

    `before` is the graph that the pass was given. Its outputs must keep their types, and only the
    unknown ops that it had may remain.
    """
    check_structure(graph)
    inherited = {node.op for node in before.walk()} if before else set()
    for node in graph.walk():
        if node.op not in RULES and node.op not in inherited:
            raise Error(f"{node.origin}: there is no op {node.op!r}")
    checker = _TypeChecker(graph, Facts(), [])
    checker.check_nodes()
    if before is not None:
        if len(graph.outputs) != len(before.outputs):
            raise Error(f"the graph had {len(before.outputs)} outputs, not {len(graph.outputs)}")
        for name, new, old in zip(graph.output_names, graph.outputs, before.outputs, strict=True):
            checker.compare(f"the output {name!r}", new.type, old.type, "it was")


class _RuleRunner(Builder):
    """Runs rules under given facts. It learns nothing, and notes what they require."""

    longest_dim = limits.FORMULA_SIZE

    def __init__(self) -> None:
        super().__init__()
        self.required: list[Requirement] = []

    def require(self, requirement: Requirement) -> None:
        if requirement.kind == "model":
            self.required.append(requirement)

    def _append_binding(
        self, context: RuleContext, results: list[Type], names: Sequence[str]
    ) -> Node:
        return self._append(context.op, (), map(Value, names, results), {}, context.origin)

    def results(self, node: Node, operands: Sequence[Value | None]) -> list[Type]:
        self.required.clear()
        added = self.add(node.op, operands, node.attrs, node.origin, [""] * len(node.outputs))
        return [value.type for value in added.outputs]


class _TypeChecker:
    """Walks one graph or body, with the facts that a run has checked by each node."""

    def __init__(self, graph: Graph, outer: Facts, around: Sequence[Cond]) -> None:
        self.graph = graph
        self.replay = Replay(graph, outer)
        binds = [*graph.binds, *(binding for node in graph.nodes for binding in node.binds)]
        self.accepted: list[Cond] = [
            *around,
            graph.path is None or graph.path,
            *(binding.bounds for binding in binds),
            *(requirement.condition for requirement in graph.requirements),
        ]
        self.symbols = {*graph.input_symbols(), *(binding.symbol for binding in binds)}
        # What relates these to other sizes is checked on the data, before they are bound.
        self.symbols -= {b.symbol for node in graph.nodes if node.op == "Bind" for b in node.binds}
        self.runner = _RuleRunner()

    def check_nodes(self, outer_symbols: Iterable[Symbol] = ()) -> None:
        self.symbols.update(outer_symbols)
        self.runner.symbols.reserve(self.symbols)
        self._check_each(self.graph.nodes)

    def _check_each(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if has_trait(node, Trait.KERNEL):
                self._check_each(node.bodies["body"].nodes)
                self._compare_results(node, _output_types(node.bodies["body"]), "its body gives")
            elif node.bodies:
                self._check_bodies(node)
            elif node.op in RULES:
                self._check_rule(node)
            self.replay.after(node)

    def _check_bodies(self, node: Node) -> None:
        for name, body in node.bodies.items():
            inner = _TypeChecker(body, self.replay.facts, self.accepted)
            inner.check_nodes(self.symbols)
            if node.op == "If" and body.path is not None:
                inner._compare_results(node, _output_types(body), f"its {name} gives")
            if carried := _carried(node):
                inner._check_carried(node, carried)

    def _check_carried(self, node: Node, carried: Iterable[_Carried]) -> None:
        """A carried value has the type that the body expects, on the first trip and on the next."""
        counter = next((b for b in self.graph.binds if b.axis is None), None)
        trip = None if counter is None else counter.symbol
        goes_on = counter is None or counter.high is None or d.lt(counter.symbol, counter.high)
        anew = frozenset(b.symbol for b in self.graph.binds if b.axis is not None)
        for first, inside, following in carried:
            subject = f"{node.origin}: its carried value {inside.name!r}"
            at_first, at_next = (_on_trip(inside.type, trip, n) for n in (0, d.add(trip or 0, 1)))
            if first is not None:
                self.compare(subject, at_first, first.type, "it starts as", anew)
            self.compare(subject, at_next, following.type, "the trip before gives", anew, goes_on)

    def _check_rule(self, node: Node) -> None:
        # A pass may bring to light elements that a run would refuse, such as an index out of range.
        # That is no fault of the pass, so requirements are judged without the elements of data.
        data = data_operands(node)
        operands = [_without_elements(value) if value in data else value for value in node.inputs]
        self.runner.facts = self.replay.facts
        try:
            results = self.runner.results(node, operands)
        except LimitError:
            return
        except ShapeError:
            if node.binds or self._example(True) is None:
                return
            raise
        for requirement in () if node.binds else self.runner.required:
            condition = requirement.condition
            if (sizes := self._example(d.negate(condition))) is not None:
                raise Error(
                    f"{node.origin}: it needs {d.show(condition)}, which the graph does not "
                    f"require{_at(sizes, condition)}"
                )
        if not all(map(self._is_exact, results)):
            try:
                results = self.runner.results(node, node.inputs)
            except (LimitError, ShapeError):
                return
        self._compare_results(node, results, "its operands give")

    def _is_exact(self, type_: Type) -> bool:
        has_rank = isinstance(type_, TensorType) and type_.shape is not None
        return has_rank and symbols_of(type_) <= self.symbols

    def _compare_results(self, node: Node, expected: Sequence[Type], source: str) -> None:
        own = frozenset(binding.symbol for binding in node.binds)
        for index, (value, type_) in enumerate(zip(node.outputs, expected, strict=False)):
            if (value.dtype, value.shape) != (type_.dtype, getattr(type_, "shape", None)):
                subject = f"{node.origin}: its result {value.name!r}"
                self.compare(subject, _as_bound(node, index), type_, source, own)

    def compare(
        self,
        subject: str,
        stated: Type,
        expected: Type,
        source: str,
        unbound: frozenset[Symbol] = frozenset(),
        when: Cond = True,
    ) -> None:
        """Dims that mention an `unbound` symbol are whatever the run finds."""
        for difference in _differences(stated, expected):
            if d.symbols_in(difference) & unbound:
                continue
            if (sizes := self._example(d.all_of([when, difference]))) is not None:
                where = _at(sizes, difference)
                raise Error(f"{subject} is {stated}, but {source} {expected}{where}")

    def _example(self, condition: Cond) -> dict[Symbol, int] | None:
        """Sizes that the graph accepts and at which the condition holds, if some are found."""
        facts = self.replay.facts
        if not d.symbols_in(condition) <= self.symbols:  # a rule has named a size anew
            return None
        if facts.decide(condition) is False or (facts.samples and not facts.occurs(condition)):
            return None
        conditions = [condition, *self.accepted]
        symbols = sorted(frozenset[Symbol]().union(*map(d.symbols_in, conditions)), key=str)
        sizes = find_sizes(conditions, dict.fromkeys(symbols, 2))
        return sizes if sizes is None or all(d.evaluate(c, sizes) for c in conditions) else None


def _carried(node: Node) -> list[_Carried]:
    if node.op not in ("Loop", "Scan") or (body := node.bodies["body"]).cannot_run:
        return []
    if node.op == "Loop":
        return list(zip(node.inputs[2:], body.inputs[2:], body.outputs[1:], strict=False))
    state = node.inputs[: -node.attrs["num_scan_inputs"]]
    return list(zip(state, body.inputs, body.outputs, strict=False))


def _on_trip(type_: Type, trip: Symbol | None, number: Dim) -> Type:
    if trip is None or not isinstance(type_, TensorType) or type_.shape is None:
        return type_
    return TensorType(type_.dtype, tuple(d.substitute(x, {trip: number}) for x in type_.shape))


def _as_bound(node: Node, index: int) -> Type:
    """A result with the symbols that its node binds, which a later requirement may have settled."""
    type_ = node.outputs[index].type
    bound = {b.axis: b.symbol for b in node.binds if b.index == index}
    if not isinstance(type_, TensorType) or type_.shape is None:
        return type_
    return TensorType(type_.dtype, tuple(bound.get(axis, x) for axis, x in enumerate(type_.shape)))


def _output_types(body: Graph) -> list[Type]:
    return [value.type for value in body.outputs]


def _without_elements(value: Value | None) -> Value | None:
    if value is None or not isinstance(value.type, TensorType):
        return value
    return Value(value.name, TensorType(value.dtype, value.shape))


def _differences(a: Type, b: Type) -> list[Cond]:
    """Conditions under each of which the two types contradict each other."""
    if UNKNOWN_DTYPE in (a.dtype, b.dtype):
        return []
    if a.dtype != b.dtype:
        return [True]
    if not isinstance(a, TensorType) or not isinstance(b, TensorType):
        return []
    if a.shape is None or b.shape is None:
        return []
    if len(a.shape) != len(b.shape):
        return [True]
    return [d.ne(x, y) for x, y in zip(a.shape, b.shape, strict=True) if x != y]


def _at(sizes: dict[Symbol, int], condition: Cond) -> str:
    shown = [f"{symbol}={sizes[symbol]}" for symbol in sorted(d.symbols_in(condition), key=str)]
    return f" (take {', '.join(shown)})" if shown else ""
