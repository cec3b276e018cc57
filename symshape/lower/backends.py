"""From a typed graph to a program, for each back end."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import fields
from functools import cache, partial
from importlib.util import find_spec

from symshape.infer import infer
from symshape.ir.errors import Error, Notice
from symshape.ir.graph import Graph
from symshape.lower.c.program import CProgram
from symshape.lower.cuda.placement import place
from symshape.lower.cuda.program import CudaModule
from symshape.lower.demand import demand
from symshape.lower.passes.fuse import fuse
from symshape.lower.pipeline import BEFORE_FUSION, REFERENCE, run_passes
from symshape.lower.python import emit_python
from symshape.lower.schedule import in_run_order
from symshape.lower.stretches import kernels_of
from symshape.runtime.cuda.device import find_cupy
from symshape.runtime.cuda.program import CudaProgram
from symshape.runtime.native.compiler import find_compiler
from symshape.runtime.native.programs import cached_program
from symshape.runtime.program import Program

BACKENDS = ("auto", "numpy", "native", "cuda")
_MOST_THREADS = 1024


def numpy_program(graph: Graph) -> Program:
    """The program for a graph as it stands, with no pass run."""
    graph = in_run_order(graph)
    module = emit_python(graph, demand(graph))
    return Program(module, "numpy", list(kernels_of(graph, "numpy")), module.source)


def native_program(fused: Graph, threads: int | None = None) -> Program:
    emitted = CProgram(fused, threads)
    kernels = list(kernels_of(fused, "native"))
    return Program(emitted.module, "native", kernels, emitted.sources.text())


def cuda_program(placed: Graph) -> Program:
    emitted, kernels = CudaModule(placed), list(kernels_of(placed, "cuda"))
    # These two move no tensor to the host.
    if hosted := sorted({k.op for k in kernels if k.backend != "cuda"} - {"Sizes", "If"}):
        message = f"these ops have no CUDA kernel here, and run on the host: {', '.join(hosted)}"
        warnings.warn(message, Notice, stacklevel=4)
    return CudaProgram(emitted.module, "cuda", kernels, emitted.source)


def chosen_backend(backend: str, threads: int | None) -> str:
    if backend not in BACKENDS:
        raise Error(f"there is no back end {backend!r}; choose from {', '.join(BACKENDS)}")
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= _MOST_THREADS):
        raise Error(f"threads must be None or from 1 to {_MOST_THREADS}, not {threads!r}")
    if backend != "auto":
        return backend
    try:
        find_compiler()
    except Error as error:
        _tell_once(f"{error}; using the numpy back end")
        return "numpy"
    return "native"


@cache
def _tell_once(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=4)


def compile_graph(
    graph: Graph, backend: str = "auto", threads: int | None = None, typed: bool = True
) -> Program:
    """A graph that is not `typed` is inferred, unless its program is found in the cache."""

    def lowered_for(target: str) -> Graph:
        return lowered(graph if typed else infer(graph), None, target)

    chosen = chosen_backend(backend, threads)
    if chosen == "cuda":
        find_cupy()
        return cuda_program(lowered_for("cuda"))
    if chosen == "numpy":
        program = numpy_program(lowered_for("numpy"))
    else:
        find_compiler()
        settings = repr((threads, typed))
        program = cached_program(graph, settings, lambda: native_program(lowered_for("c"), threads))
    if backend == "auto" and find_spec("cupy"):  # else holding on to the graph would be waste
        # A copy, since the caller may go on building theirs.
        kept = Graph(*(copy(getattr(graph, field.name)) for field in fields(graph)))
        program._for_device = cache(partial(compile_graph, kept, "cuda", None, typed))
    return program


def lowered(graph: Graph, passes: Sequence[str] | None, target: str = "ir") -> Graph:
    """The graph after these passes, or after all that the target's back end runs."""
    if target == "cuda":
        return place(run_passes(graph, BEFORE_FUSION if passes is None else passes))
    if passes is None:
        passes = REFERENCE if target == "numpy" else (*BEFORE_FUSION, "fuse")
    return run_passes(graph, passes)


def emit(graph: Graph, passes: Sequence[str] | None, target: str) -> str:
    graph = lowered(graph, passes, target)
    if target == "numpy":
        return numpy_program(graph).source
    if target == "cuda":
        return CudaModule(graph).source
    return CProgram(graph if passes is None else fuse(graph)).sources.text()
