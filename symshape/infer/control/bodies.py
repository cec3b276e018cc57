"""Inferred bodies as their node's rule sees them, and induction over the trips of a loop."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from symshape.base.errors import LimitError
from symshape.infer.builder import Builder
from symshape.infer.context import RuleContext
from symshape.infer.control.merge import Merger, Open, closed, statement
from symshape.infer.elements import contents
from symshape.infer.forward import infer_body
from symshape.ir.graph import Binding, Graph
from symshape.ir.types import OptionalType, TensorType, Type
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.conditions import parts_of


class Body:
    """`results` hold once the body has run. `obstacle` says why it never can, if so."""

    def __init__(self, context: RuleContext, builder: Builder) -> None:
        graph = builder.graph
        self.context, self.facts, self.path = context, builder.facts, graph.path
        self.graph = graph
        self.results = [builder.type_of(value) for value in graph.outputs]
        bindings = (*graph.binds, *(binding for node in graph.nodes for binding in node.binds))
        self.locals = {binding.symbol: binding for binding in bindings}
        unmet = (r for r in graph.requirements if r.condition is False and r.kind != "exactness")
        self.obstacle = next((str(requirement.violation()) for requirement in unmet), None)

    def keeps(self, dim: Dim) -> bool:
        """Whether a formula means anything outside the body."""
        return self.locals.keys().isdisjoint(d.symbols_in(dim))

    def ends(self, dim: Dim) -> tuple[Dim, Dim | None]:
        """Bounds on a size, in formulas that mean something outside."""
        if self.keeps(dim):
            return dim, dim
        if not isinstance(dim, Symbol) or (binding := self.locals.get(dim)) is None:
            return 0, None
        low, high = binding.low, binding.high
        return low if self.keeps(low) else 0, high if high is None or self.keeps(high) else None

    def require_not_reached(self) -> None:
        if self.obstacle is not None and self.path is not None:
            self.context.require(d.negate(self.path), f"its body cannot run: {self.obstacle}")


def needs_of(body: Graph) -> list[Cond]:
    """What the sizes outside a body must meet for it to run, as far as data does not decide."""
    needs = [r.condition for r in body.requirements if r.kind != "exactness"]
    for inner in (inner for node in body.nodes for inner in node.bodies.values()):
        if inner.path is not None:
            needs += (d.implies(inner.path, need) for need in needs_of(inner))
    own = {b.symbol for b in (*body.binds, *(b for node in body.nodes for b in node.binds))}
    parts = (part for need in needs for part in parts_of(nodes.All, need))
    return [part for part in parts if own.isdisjoint(d.symbols_in(part))]


def require_either(context: RuleContext, first: Body, second: Body) -> None:
    """Whichever branch the data picks, the sizes must suit one of them."""
    with suppress(LimitError):  # the branch that runs checks its own needs in any case
        ours, theirs = needs_of(first.graph), needs_of(second.graph)
        shared = set(ours) & set(theirs)
        for need in filter(shared.__contains__, ours):
            stated = (
                r for r in first.graph.requirements if need in parts_of(nodes.All, r.condition)
            )
            why = next((f", as at {r.origin}: {r.reason}" for r in stated), "")
            context.require(need, f"every branch needs it{why}")
        rests = (d.all_of(need for need in side if need not in shared) for side in (ours, theirs))
        context.require(d.any_of(rests), "neither branch can run otherwise")


def run_body(
    context: RuleContext,
    key: str,
    inputs: Sequence[Type],
    path: Cond | None,
    binds: Sequence[Binding] = (),
) -> Body:
    """Infer the body `key`, and give the node its typed copy."""
    builder = infer_body(context.builder, context.bodies[key], inputs, path, binds)
    context.bodies[key] = builder.graph
    return Body(context, builder)


class Induction:
    """The types of a loop's carried values on every trip.

    It starts by supposing that they stay as they come in, and weakens each size that the body does
    not give back: first to a fixed step a trip, and then to a symbol that each trip binds anew.
    The body's inputs are `before`, the carried values and `after`.
    """

    def __init__(
        self,
        context: RuleContext,
        initial: Sequence[Type],
        path: Cond | None,
        before: Sequence[Type] = (),
        after: Sequence[Type] = (),
        trip: Binding | None = None,
    ) -> None:
        self.context, self.initial = context, list(initial)
        self.trip: Symbol | None = trip and trip.symbol
        self.supposed = [_bare(type_) for type_ in initial]
        source, first_result = context.bodies["body"], int(trip is not None)
        while True:
            context.bodies["body"], mark = source, context.builder.symbols.mark()
            inputs, binds = self._inputs(len(before))
            binds = [trip, *binds] if trip else binds
            self.body = run_body(context, "body", [*before, *inputs, *after], path, binds)
            self.given_back = self.body.results[first_result : first_result + len(initial)]
            if self.body.obstacle is not None or self.body.path is False:
                return
            self._classes: dict[Hashable, int] = {}
            merger = Merger(self._weakened, self.body.keeps)
            earlier = self.supposed
            self.supposed = list(map(merger.types, earlier, self.given_back))
            if list(map(statement, earlier)) == list(map(statement, self.supposed)):
                return
            context.builder.release_symbols(mark)

    def _inputs(self, start: int) -> tuple[list[Type], list[Binding]]:
        binds: dict[Open, Binding] = {}
        self._carried = binds
        inputs: list[Type] = []

        def size(open_: Open, axis: int) -> Dim:
            if open_ not in binds:
                symbol = self.context.builder.symbols.fresh("carried")
                binds[open_] = Binding(symbol, start + len(inputs), axis)
            return binds[open_].symbol

        for type_ in self.supposed:
            inputs.append(closed(type_, size))
        return inputs, list(binds.values())

    def _at(self, dim: Dim, trip: Dim) -> Dim:
        return dim if self.trip is None else d.substitute(dim, {self.trip: trip})

    def _weakened(self, supposed: Dim | Open, found: Dim) -> Dim | Open:
        body, trip = self.body, self.trip
        if not isinstance(supposed, Open) and body.keeps(self._at(supposed, 0)):
            following = supposed if trip is None else self._at(supposed, d.add(trip, 1))
            if body.facts.equal(following, found):
                return supposed
            step = body.facts.simplify(d.sub(found, supposed))
            if trip is not None and following == supposed and body.keeps(step):
                return d.add(supposed, d.mul(trip, step))
        first = supposed.first if isinstance(supposed, Open) else self._at(supposed, 0)
        # Sizes that came in equal and go out equal can share a symbol.
        return Open(self._classes.setdefault((supposed, found), len(self._classes)), first, found)

    def results(self, trips: Dim | None) -> list[Type]:
        """The carried values at the end. `trips` is how often the body ran, if that has a name."""
        if self.body.obstacle is not None or self.body.path is False:
            return self.initial

        def at_the_end(supposed: Dim | Open, _: Dim) -> Dim | Open:
            if isinstance(supposed, Open):
                last = supposed.second
                step = d.sub(last, self._carried[supposed].symbol)
                if trips is not None and self.body.keeps(step):  # a Scan has no trip to count by
                    return d.add(supposed.first, d.mul(trips, step))
                if trips is None or not self.body.keeps(self._at(last, 0)):
                    return supposed
                return d.select(d.ge(trips, 1), self._at(last, d.sub(trips, 1)), supposed.first)
            if trips is None and not self.body.keeps(supposed):
                return Open(supposed, self._at(supposed, 0), supposed)
            return self._at(supposed, trips or 0)

        def size(open_: Open, _: int) -> Dim:
            low, high = open_.first, None
            if not self.context.facts.proves(d.ge(open_.second, low)):
                low, high = 0, low if self.context.facts.proves(d.le(open_.second, low)) else None
            return self.context.shared((self, open_), high, low)

        merger = Merger(at_the_end, self.body.keeps)
        results = []
        for supposed, last in zip(self.supposed, self.given_back, strict=True):
            # An optional that the body always fills is a plain value to the nodes that follow.
            unwrap = isinstance(supposed, OptionalType) and not isinstance(last, OptionalType)
            type_: Any = supposed.element if unwrap else supposed  # type: ignore[union-attr]
            results.append(closed(merger.types(type_, type_), size))
        return results


def _bare(type_: Type) -> Type:
    """Without what a merge would not check."""
    if isinstance(type_, TensorType):
        known = type_.contents
        if known is not None and any(isinstance(e, contents.Ratio) for e in known.flat):
            known = None
        return TensorType(type_.dtype, type_.shape, type_.count, known)
    if isinstance(type_, OptionalType):
        return replace(type_, element=_bare(type_.element))  # type: ignore[arg-type]
    items: Any = type_.items and tuple(map(_bare, type_.items))
    return replace(type_, items=items, cut=())
