"""`analyze`."""

from __future__ import annotations

from symshape._options import GivenAssumptions, GivenDims, GivenInputs, inferred
from symshape.dsl.graph import Graph
from symshape.ir import graph as ir


class Analysis:
    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph


def analyze(
    graph: Graph,
    *,
    dims: GivenDims = None,
    inputs: GivenInputs = None,
    assume: GivenAssumptions = (),
) -> Analysis:
    return Analysis(inferred(graph, dims, inputs, assume))
