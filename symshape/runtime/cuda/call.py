"""One stretch of device work, as the host program calls it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from symshape.runtime.cuda.device import Library, find_cupy
from symshape.runtime.cuda.tasks import Frame, Task
from symshape.runtime.inputs import bad_index
from symshape.runtime.program import Kernel, Timing, skipped


class Result(NamedTuple):
    array: int
    dtype: str
    sizes: tuple[int, ...]


class Step(NamedTuple):
    """One fused node."""

    kernel: Kernel
    culprit: str  # to blame for a bad index
    condition: int  # the size that says whether it runs
    results: list[Result]
    tasks: list[Task]
    ended: list[int]  # arrays that nothing reads after it

    def run(self, frame: Frame, log: list[Timing] | None) -> None:
        for array, dtype, sizes in self.results:
            frame.planned[array] = tuple([frame.sizes[i] for i in sizes]), dtype
        if not frame.sizes[self.condition]:
            frame.arrays.update({x.array: skipped(*frame.planned[x.array]) for x in self.results})
        elif log is None:
            self._work(frame)
        else:
            log.append(Timing(*self.kernel, self._timed(frame)))
        for array in self.ended:  # CuPy's pool reuses memory in the order of the stream
            frame.arrays.pop(array, None)

    def _work(self, frame: Frame) -> None:
        for task in self.tasks:
            task.run(frame)

    def _timed(self, frame: Frame) -> float:
        stream = frame.cupy.cuda.get_current_stream()
        start = stream.record()
        self._work(frame)
        (end := stream.record()).synchronize()
        return float(frame.cupy.cuda.get_elapsed_time(start, end)) / 1000


@dataclass(eq=False)
class CudaCall:
    """Takes the operands, from the host or the device, then the sizes."""

    library: Library
    operand_count: int
    weights: dict[int, int]  # the library's number for each array that is a weight
    steps: list[Step]
    results: list[int]

    def load(self, log: list[Timing] | None = None) -> Callable[..., list[Any]]:
        cupy = find_cupy()
        self.library.resident(cupy)

        def call(*arguments: Any) -> list[Any]:
            kernels, weights = self.library.resident(cupy)
            arrays = dict(enumerate(arguments[: self.operand_count]))
            arrays.update({array: weights[number] for array, number in self.weights.items()})
            frame = Frame(cupy, kernels, arrays, arguments[self.operand_count :])
            for frame.step, step in enumerate(self.steps, start=1):
                step.run(frame, log)
            if frame.fault is not None:  # the only time that a call waits for its kernels
                number, index, size = cupy.asnumpy(frame.fault).tolist()
                if number:
                    raise bad_index(self.steps[number - 1].culprit, index, size)
            return [arrays[number] for number in self.results]

        return call
