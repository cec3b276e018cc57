"""A user's `change`, run over a graph with the values and nodes that array code has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from symshape.base.errors import Error
from symshape.base.wording import unknown_name
from symshape.dsl import calls
from symshape.dsl.draft import Draft, Uses
from symshape.dsl.node import Node
from symshape.dsl.value import Value
from symshape.ir import graph as ir
from symshape.ir.ops import OPS
from symshape.rewriting.rewriter import Replacement, Rewriter
from symshape.rewriting.writer import Writer
from symshape.symbolic import dims as d
from symshape.symbolic.facts import Facts


class Knowledge:
    """What a run has checked by the time it reaches a node. What it cannot tell is False."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def proves(self, condition: Any) -> bool:
        formula = d.parse_condition(condition) if isinstance(condition, str) else condition
        return self._facts.proves(formula if isinstance(formula, bool) else d.normalize(formula))

    def equal(self, a: Any, b: Any) -> bool:
        """Two sizes, or two shapes."""
        if isinstance(a, Sequence) and isinstance(b, Sequence):
            return len(a) == len(b) and all(map(self.equal, a, b))
        return self._facts.equal(d.normalize(a), d.normalize(b))


class NodeBuilder:
    """Adds the nodes of a replacement. Each op is a method, with its attributes as keywords."""

    def __init__(self, facts: Facts) -> None:
        self.facts = Knowledge(facts)

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op.startswith("_"):
            raise AttributeError(op)
        return lambda *operands, **attrs: self.results(1, op, *operands, **attrs)[0]

    def results(self, count: int, op: str, /, *operands: Any, **attrs: Any) -> tuple[Value, ...]:
        """Add a node with several results, or one whose op has a domain in its name."""
        if op not in OPS:
            raise unknown_name("op", op, OPS)
        return calls.results(count, op, *map(calls.plain_operand, operands), **attrs)


Change: TypeAlias = Callable[[NodeBuilder, Node[Value]], Any]


class _Rewriter(Rewriter, Draft):
    """Producers are the new graph's. Users are the source's, as later nodes are not new yet."""

    def __init__(self, source: ir.Graph, change: Any, outer: _Rewriter | None = None) -> None:
        super().__init__(source, change, outer)
        self._source_uses: Uses = outer._source_uses if outer else Uses(source)

    def producer(self, value: ir.Value) -> ir.Node | None:
        newest = (node for node in reversed(self.graph.nodes) if value in node.outputs)
        return self.producers.get(value) or next(newest, None)

    def users(self, value: ir.Value) -> list[ir.Node]:
        olds = [value, *(old for old, new in self.copies.items() if new is value)]
        nodes = (node for old in olds for node in self._source_uses.users.get(old, ()))
        return list(dict.fromkeys(n for n in nodes if not set(n.outputs) <= self.copies.keys()))


def rewritten(graph: ir.Graph, change: Change) -> ir.Graph:
    def replacement(w: Writer[Any], node: ir.Node) -> Replacement:
        with calls.writing(w), calls.users_code(f"the pass, at {node.origin},"):
            found = change(NodeBuilder(w.facts), Node(w.builder, node, Value))
        with calls.writing(w):
            return None if found is None else _results(found, node)

    return _Rewriter(graph, replacement).run()


def _results(found: Any, node: ir.Node) -> list[ir.Value] | None:
    listed: Iterable[Any] = found if isinstance(found, list | tuple) else [found]
    if not all(isinstance(value, Value) for value in listed):
        raise Error(f"the pass must give values or None for {node.origin}, not {found!r:.60}")
    results = [calls.unwrapped(value) for value in listed]
    if len(results) != len(node.outputs):
        raise Error(
            f"the pass gave {len(results)} values for the {len(node.outputs)} of {node.origin}"
        )
    return None if tuple(results) == node.outputs else results
