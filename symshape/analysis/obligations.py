"""Every requirement of a graph and of its bodies, as a condition that the whole run must meet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from symshape.ir.graph import Binding, Graph, Node
from symshape.ir.requirements import Origin, Requirement
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Symbol


class Obligation(NamedTuple):
    """`condition` must hold whenever `path` does. A `path` of None means that data decides."""

    requirement: Requirement
    condition: Cond
    path: Cond | None = True
    body: str = ""

    @property
    def overall(self) -> Cond:
        """What follows for the sizes, whatever the data."""
        return True if self.path is None else d.implies(self.path, self.condition)


def obligations_of(graph: Graph) -> list[Obligation]:
    """The assumptions, then the model's own requirements in the order of their nodes."""
    position: dict[Origin, int] = {}
    for index, node in enumerate(graph.walk()):
        position.setdefault(node.origin, index)
    found = (
        obligation
        for obligation in _obligations(graph, True, "")
        if obligation.requirement.kind != "exactness"
    )
    return sorted(found, key=lambda obligation: position.get(obligation.requirement.origin, -1))


def own_limits(graph: Graph) -> list[Obligation]:
    """What a run checks for the sake of symshape's formulas, and not of the model."""
    return [
        obligation
        for obligation in _obligations(graph, True, "")
        if obligation.requirement.kind == "exactness"
    ]


def _obligations(graph: Graph, path: Cond | None, body: str) -> Iterator[Obligation]:
    for requirement in graph.requirements:
        yield Obligation(requirement, requirement.condition, path, body)
    for node in graph.nodes:
        for name, inner in node.bodies.items():
            both = None if path is None or inner.path is None else d.all_of([path, inner.path])
            yield from _obligations(inner, both, f"{name} of {node.origin}")


def bindings(graph: Graph) -> dict[Symbol, tuple[Node, Binding]]:
    """Each size that depends on data, and the node that binds it."""
    return {
        binding.symbol: (node, binding)
        for node in graph.walk()
        for binding in (*node.binds, *(b for body in node.bodies.values() for b in body.binds))
    }


class DataBounds:
    """What is known of the main graph's data-dependent sizes."""

    def __init__(self, graph: Graph) -> None:
        self._bounds = {b.symbol: b.bounds for node in graph.nodes for b in node.binds}

    def on(self, *conditions: Cond) -> list[Cond]:
        """The bounds of the sizes in these conditions, and of the sizes in those bounds."""
        wanted = set().union(*map(d.symbols_in, conditions))
        found = []
        for symbol, bounds in reversed(self._bounds.items()):
            if symbol in wanted:
                found.append(bounds)
                wanted |= d.symbols_in(bounds)
        return found


def conditions_of(graph: Graph) -> list[Cond]:
    """All that valid sizes must meet."""
    required = [obligation.overall for obligation in obligations_of(graph)]
    return [*DataBounds(graph).on(*required), *required]
