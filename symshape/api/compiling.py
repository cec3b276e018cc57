"""`compile`, which joins the graphs that users hold to the back ends."""

from __future__ import annotations

from collections.abc import Mapping

from symshape.api.files import Model, as_graph
from symshape.dsl.graph import Graph
from symshape.lower.backends.registry import compile_graph
from symshape.runtime.program import Program


def compile(
    graph: Graph | Model,
    backend: str = "auto",
    threads: int | None = None,
    *,
    state: Mapping[str, str] | str | None = None,
) -> Program:
    """Compile a graph, or a model that `load` takes, once for every size.

    `state` names the output that feeds each such input in a stream; "auto" goes by usual names.
    """
    return compile_graph(as_graph(graph), backend, threads, typed=False, state=state)
