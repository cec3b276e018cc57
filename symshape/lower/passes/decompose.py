"""Composite ops, replaced by the primitives that the fused back ends compile."""

from __future__ import annotations

from symshape.ir.graph import Graph
from symshape.rewriting.decompositions import COMPOSITES, expand
from symshape.rewriting.rewriter import rewrite


def decompose(graph: Graph) -> Graph:
    """Expand until only primitives, and the cases that a composite leaves alone, remain."""
    pending = {node for node in graph.walk() if node.op in COMPOSITES}
    while pending:
        before = {node.outputs: node.op for node in graph.walk()}
        graph = rewrite(graph, expand)
        pending = {n for n in graph.walk() if n.op in COMPOSITES and before.get(n.outputs) != n.op}
    return graph
