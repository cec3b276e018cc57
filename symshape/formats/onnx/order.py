"""Putting a graph's nodes in an order in which they can run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import onnx

from symshape.base.errors import Error


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        if attribute.HasField("g"):
            body = attribute.g
            own = {item.name for item in (*body.input, *body.initializer)}
            own.update(name for inner in body.node for name in inner.output)
            read = [name for inner in body.node for name in _reads(inner)]
            yield from (name for name in (*read, *(o.name for o in body.output)) if name not in own)


def in_run_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """The same nodes, moved only where they read a later one."""
    import networkx

    producer = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = networkx.DiGraph()
    needs.add_nodes_from(range(len(nodes)))
    for index, node in enumerate(nodes):
        needs.add_edges_from((producer[name], index) for name in _reads(node) if name in producer)
    try:
        return [nodes[index] for index in networkx.lexicographical_topological_sort(needs)]
    except networkx.NetworkXUnfeasible:
        cycle = [nodes[index] for index, _ in networkx.find_cycle(needs)]
        names = " -> ".join(repr(node.name or node.output[0]) for node in cycle[:8])
        raise Error(f"the graph has a cycle: {names}{' -> ...' * (len(cycle) > 8)}") from None
