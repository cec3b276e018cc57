"""The order in which a graph's nodes run."""

from __future__ import annotations

import heapq
from dataclasses import replace

from symshape.ir.graph import Graph, Node
from symshape.ir.ops import Trait, has_trait


def in_run_order(graph: Graph) -> Graph:
    """An order with long segments of fused kernels, so that few calls from Python are needed.

    What decides a data-dependent size comes before other work, which a zero may then spare. No
    node moves ahead of an earlier one that binds a size, since its shape may rest on that check.
    """
    nodes = graph.nodes
    made_by = {value: position for position, node in enumerate(nodes) for value in node.outputs}
    needs = [{made_by[value] for value in node.reads() if value in made_by} for node in nodes]
    stages = _stages(nodes, needs)
    readers: list[list[int]] = [[] for _ in nodes]
    for position, needed in enumerate(needs):
        for maker in needed:
            readers[maker].append(position)
    ready: dict[bool, list[tuple[int, bool, int]]] = {False: [], True: []}  # by whether fused

    def offer(position: int) -> None:
        node = nodes[position]
        entry = stages[position], bool(node.binds), position
        heapq.heappush(ready[has_trait(node, Trait.KERNEL)], entry)

    for position in range(len(nodes)):
        if not needs[position]:
            offer(position)
    ordered, fused = [], False
    while ready[False] or ready[True]:
        own, other = ready[fused], ready[not fused]
        fused ^= not own or bool(other and other[0][:2] < own[0][:2])
        position = heapq.heappop(ready[fused])[2]
        ordered.append(nodes[position])
        for reader in readers[position]:
            needs[reader].remove(position)
            if not needs[reader]:
                offer(reader)
    assert len(ordered) == len(nodes), "the kernels wait for each other"
    return replace(graph, nodes=ordered)


def _stages(nodes: list[Node], needs: list[set[int]]) -> list[int]:
    """For each node, the first node that binds a size and needs it."""
    binders = [position for position, node in enumerate(nodes) if node.binds]
    stages = [len(binders)] * len(nodes)
    for stage, binder in enumerate(binders):
        pending = [binder]
        while pending:
            if stages[position := pending.pop()] > stage:
                stages[position] = stage
                pending += needs[position]
    return stages
