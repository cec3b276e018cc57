"""`compile`, which joins the graphs that users hold to the back ends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from symshape.api.files import Model, as_graph
from symshape.api.options import GivenAssumptions, read_options
from symshape.api.passes import GivenPass, run_given
from symshape.dsl.graph import Graph
from symshape.lower.backends.registry import compile_graph
from symshape.runtime.program import Program


def compile(
    graph: Graph | Model,
    backend: str = "auto",
    threads: int | None = None,
    *,
    state: Mapping[str, str] | str | None = None,
    passes: Sequence[GivenPass] = (),
    assume: GivenAssumptions = (),
) -> Program:
    """Compile a graph, or a model that `load` takes, once for every size.

    `state` names the output that feeds each such input in a stream; "auto" goes by usual names.
    `passes` are functions from graph to graph, which run before the back end's own.
    `assume` lists conditions on sizes, which the compiler relies on and each run checks.
    """
    source = as_graph(graph)
    options = read_options(source, assume=assume)
    if typed := bool(passes or options.assume):
        source = run_given(options.infer(source), passes)
    return compile_graph(source, backend, threads, typed=typed, state=state)
