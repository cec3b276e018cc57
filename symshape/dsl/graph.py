"""The graph that users hold."""

from __future__ import annotations

from symshape.ir import graph as ir


class Graph:
    """A tensor program: built in Python, or loaded from a file."""

    _ir: ir.Graph


def wrap(graph: ir.Graph) -> Graph:
    """The user's handle on an IR graph, which may be untyped."""
    handle = Graph()
    handle._ir = graph
    return handle


def unwrap(graph: Graph) -> ir.Graph:
    """The IR of a graph. Pass it through `infer` before trusting its types."""
    return graph._ir
