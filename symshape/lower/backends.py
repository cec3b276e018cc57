"""From a typed graph to a program, for each back end."""

from __future__ import annotations

from collections.abc import Sequence

from symshape.ir.errors import Error
from symshape.ir.graph import Graph
from symshape.lower.demand import demand, sizes_first
from symshape.lower.pipeline import REFERENCE, run_passes
from symshape.lower.python import emit_python
from symshape.runtime.program import Kernel, Program

BACKENDS = ("auto", "numpy")


def numpy_program(graph: Graph) -> Program:
    """The program for a graph as it stands, with no pass run."""
    graph = sizes_first(graph)
    module = emit_python(graph, demand(graph))
    work = (node for node in graph.walk() if node.op not in ("Constant", "Fused"))
    kernels = [Kernel(node.op, node.origin.name, "numpy") for node in work]
    return Program(module, "numpy", kernels, module.source)


def compile_graph(graph: Graph, backend: str = "auto", threads: int | None = None) -> Program:
    if backend not in BACKENDS:
        raise Error(f"there is no back end {backend!r}; choose from {', '.join(BACKENDS)}")
    return numpy_program(run_passes(graph, REFERENCE))


def lowered(graph: Graph, passes: Sequence[str] | None, target: str = "ir") -> Graph:
    return run_passes(graph, REFERENCE if passes is None else passes)


def emit(graph: Graph, passes: Sequence[str] | None, target: str) -> str:
    return numpy_program(lowered(graph, passes, target)).source
