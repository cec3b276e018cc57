"""Running passes one at a time, and graphs as they stand."""

from symshape.ir.verify import verify
from symshape.lower.backends import registry
from symshape.lower.backends.protocol import Options
from symshape.lower.backends.registry import NATIVE, NUMPY
from symshape.lower.plan.build import build_plan


def lowered(graph, passes=NATIVE.pipeline):
    """The graph after these passes, each of whose results is verified."""
    for name in passes:
        graph = registry.lowered(graph, NATIVE, [name])
        verify(graph)
    return graph


def numpy_program(graph, runs_if=None):
    """The program for a graph as it stands, with no pass run."""
    return NUMPY.program(
        graph, lambda: build_plan(NUMPY.fuse(graph), NUMPY, None, runs_if), Options()
    )
