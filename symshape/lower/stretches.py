"""Stretches of fused kernels, each of which the host program runs with one call."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from symshape.infer.facts import Facts
from symshape.infer.forward import Replay
from symshape.ir import dims as d
from symshape.ir.dims import Cond, Dim
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.types import Tensor
from symshape.lower.demand import demand
from symshape.lower.python import CALL
from symshape.runtime.program import Kernel


@dataclass(frozen=True)
class Stretch:
    nodes: list[Node]
    operands: list[Value]  # made before it, at run time
    results: list[Value]  # read after it

    def endings(self) -> dict[Node, list[Value]]:
        """For each node, the values that nothing in the stretch needs after it."""
        needed, ended = set(self.results), {}
        for node in reversed(self.nodes):
            ended[node] = [value for value in node.reads() if value not in needed]
            needed.update(ended[node])
        return ended


@dataclass(frozen=True)
class Context:
    """What is known where a stretch runs."""

    facts: Facts
    weights: Mapping[Value, Tensor]
    runs_if: Mapping[Node, Cond]

    def condition(self, node: Node) -> Cond:
        """When a kernel runs. It may then count on its result having elements."""
        filled = self.facts.simplify(d.all_of(d.ge(dim, 1) for dim in node.output.dims))
        return d.all_of([self.runs_if[node], filled])


def split(graph: Graph, weights: Mapping[Value, Tensor]) -> Iterator[Node | Stretch]:
    """The graph's nodes in order, constants aside, with neighbouring fused ones together."""
    work = [node for node in graph.nodes if node.op != "Constant"]
    last_reader: dict[Value, Node | None] = {value: n for n in work for value in n.reads()}
    last_reader.update(dict.fromkeys(graph.outputs))
    for fused, group in itertools.groupby(work, lambda node: node.op == "Fused"):
        nodes = dict.fromkeys(group)
        if not fused:
            yield from nodes
            continue
        made = dict.fromkeys(value for node in nodes for value in node.outputs)
        read = dict.fromkeys(value for node in nodes for value in node.reads())
        operands = [value for value in read if value not in made and value not in weights]
        yield Stretch(list(nodes), operands, [v for v in made if last_reader.get(v) not in nodes])


def weights_of(graph: Graph) -> dict[Value, Tensor]:
    return {node.output: node.attrs["value"] for node in graph.walk() if node.op == "Constant"}


def with_calls(
    graph: Graph, compile_stretch: Callable[[Stretch, Context], list[Dim]]
) -> tuple[Graph, dict[Node, Cond]]:
    """The host program, and when each of its nodes runs.

    `compile_stretch` gives the sizes that a call takes. Calls are numbered as it meets them.
    """
    runs_if, weights, numbers = demand(graph), weights_of(graph), itertools.count()

    def convert(source: Graph, outer: Facts) -> Graph:
        replay, nodes = Replay(source, outer), list[Node]()
        for part in split(source, weights):
            if isinstance(part, Stretch):
                sizes = compile_stretch(part, Context(replay.facts, weights, runs_if))
                attrs = {"index": next(numbers), "sizes": sizes}
                origin = part.nodes[0].origin
                nodes.append(Node(CALL, tuple(part.operands), tuple(part.results), attrs, origin))
                continue
            bodies = {key: convert(body, replay.facts) for key, body in part.bodies.items()}
            nodes.append(replace(part, bodies=bodies) if bodies else part)
            runs_if[nodes[-1]] = runs_if[part]
            replay.after(part)
        read = {*source.outputs, *(value for node in nodes for value in node.reads())}
        constants = [n for n in source.nodes if n.op == "Constant" and n.output in read]
        return replace(source, nodes=[*constants, *nodes])

    return convert(graph, Facts()), runs_if


def describe(node: Node, backend: str) -> Kernel:
    """A node as users see it. A fused one lists the ops of theirs that it computes."""
    if node.op != "Fused":
        return Kernel(node.op, node.origin.name, "numpy")
    members = (n for n in node.bodies["body"].nodes if n.op not in ("Constant", "Sizes"))
    ops = dict.fromkeys(member.origin.op for member in members) or [node.origin.op]
    return Kernel("+".join(ops), node.origin.name, backend)


def kernels_of(graph: Graph, backend: str) -> Iterator[Kernel]:
    for node in graph.nodes:
        if node.op != "Constant":
            yield describe(node, backend)
        for body in () if node.op == "Fused" else node.bodies.values():
            yield from kernels_of(body, backend)


def culprit_of(fused: Node) -> str:
    """The user's nodes to blame if a kernel meets an index that is out of range."""
    indexing = (n for n in fused.bodies["body"].nodes if n.op.startswith(("Gather", "Scatter")))
    return " or ".join(dict.fromkeys(str(node.origin) for node in indexing)) or str(fused.origin)
