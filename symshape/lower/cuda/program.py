"""A placed graph as CUDA C: each distinct kernel once, and a list of steps for each stretch."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from symshape.ir.dims import Dim
from symshape.ir.errors import Error
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.types import Tensor
from symshape.lower.cuda.nests import emit_nest
from symshape.lower.cuda.placement import CUBLAS
from symshape.lower.loops.build import build_launch
from symshape.lower.loops.elements import operands
from symshape.lower.loops.ir import Nest
from symshape.lower.loops.scalars import support_text
from symshape.lower.python import emit_python
from symshape.lower.stretches import Context, Stretch, culprit_of, describe, with_calls
from symshape.runtime.cuda.call import CudaCall, Result, Step
from symshape.runtime.cuda.device import Library
from symshape.runtime.cuda.grid import BLOCK, PACK
from symshape.runtime.cuda.tasks import Launch, Product, Task, View
from symshape.runtime.program import Module


@cache
def header() -> str:
    shared = support_text(__package__, "kernel.cuh")
    return f"#define SS_BLOCK {BLOCK}\n#define SS_PACK {PACK}\n\n{shared}"


def _only_reshapes(fused: Node) -> bool:
    body = fused.bodies["body"]
    reshapes = all(node.op in ("Reshape", "Sizes") for node in body.nodes)
    return reshapes and len(fused.outputs) == len(fused.reads()) == 1


class CudaModule:
    def __init__(self, placed: Graph) -> None:
        self._kernels: dict[str, str] = {}  # texts by name
        self._weights: dict[Tensor, int] = {}
        self._calls: list[CudaCall] = []
        self._library = Library()
        self.module: Module = emit_python(*with_calls(placed, self._call))
        self.module.calls += self._calls
        self.source = self._library.source = "\n".join([header(), *self._kernels.values()])
        self._library.names = list(self._kernels)
        self._library.weights = [weight.read() for weight in self._weights]

    def _call(self, stretch: Stretch, context: Context) -> list[Dim]:
        """Arrays are numbered, the operands first. The host program works out every size."""
        numbers = {value: number for number, value in enumerate(stretch.operands)}
        positions: dict[Dim, int] = {}

        def array(value: Value) -> int:
            return numbers.setdefault(value, len(numbers))

        def size(dim: Dim) -> int:
            # True and 1 are one key, but only 1 can be part of a shape.
            return positions.setdefault(int(dim) if isinstance(dim, bool) else dim, len(positions))

        ended, steps = stretch.endings(), []
        for node in stretch.nodes:
            # A result of the stretch may be an output, which must not share memory.
            if _only_reshapes(node) and node.output not in stretch.results:
                tasks: list[Task] = [View(array(node.reads()[0]), array(node.output))]
            else:
                tasks = self._tasks(node, context, array, size)
            steps.append(
                Step(
                    describe(node, "cuda"),
                    culprit_of(node),
                    size(context.condition(node)),
                    [Result(array(v), v.dtype, tuple(map(size, v.dims))) for v in node.outputs],
                    tasks,
                    list(map(array, ended[node])),
                )
            )
        weights = {
            number: self._weights.setdefault(context.weights[value], len(self._weights))
            for value, number in numbers.items()
            if value in context.weights
        }
        results = list(map(array, stretch.results))
        self._calls.append(CudaCall(self._library, len(stretch.operands), weights, steps, results))
        return list(positions)

    def _tasks(
        self,
        fused: Node,
        context: Context,
        array: Callable[[Value], int],
        size: Callable[[Dim], int],
    ) -> list[Task]:
        if fused.attrs["kind"] == CUBLAS:
            left, right = map(array, operands(fused.bodies["body"].nodes[0]))
            return [Product(left, right, array(fused.output))]
        launch, tasks = build_launch(fused, context.facts), list[Task]()
        for nest in launch.kernels:
            if not isinstance(nest, Nest):
                raise Error(f"{fused.origin} is fused for the native back end: leave out 'fuse'")
            function, items, length, across = emit_nest(nest)
            name, self._kernels[name] = function.definition()
            tasks.append(
                Launch(
                    name,
                    tuple(array(launch.buffers[buffer]) for buffer in function.buffers),
                    tuple(map(size, function.sizes)),
                    size(items),
                    size(length),
                    across,
                    function.reductions,
                    function.checks_indices,
                )
            )
        return tasks
