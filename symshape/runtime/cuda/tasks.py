"""What a step does on the device. Tasks refer to the arrays and sizes of their call by number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symshape.runtime.cuda import grid
from symshape.runtime.cuda.device import to_device


@dataclass(slots=True)
class Frame:
    """One run of a call."""

    cupy: Any
    kernels: Mapping[str, Any]
    arrays: dict[int, Any]
    sizes: Sequence[int]
    planned: dict[int, tuple[tuple[int, ...], str]] = field(default_factory=dict)  # shape, dtype
    step: int = 0  # from 1
    fault: Any = None  # see `ss_checked`

    def array(self, number: int) -> Any:
        """An array is allocated, or copied from the host, only once a task needs it."""
        if number in self.arrays:
            self.arrays[number] = to_device(self.cupy, self.arrays[number])
        else:
            self.arrays[number] = self.cupy.empty(*self.planned[number])
        return self.arrays[number]


class Launch(NamedTuple):
    name: str
    buffers: tuple[int, ...]
    sizes: tuple[int, ...]
    items: int
    length: int
    across: bool
    reductions: int
    checks_indices: bool

    def run(self, frame: Frame) -> None:
        cupy, sizes, kernel = frame.cupy, frame.sizes, frame.kernels[self.name]
        if not (items := sizes[self.items]):  # a grid of no blocks is an error
            return
        arguments = (*map(frame.array, self.buffers), *(np.int64(sizes[i]) for i in self.sizes))
        if self.checks_indices:
            if frame.fault is None:
                frame.fault = cupy.zeros(3, np.int64)
            arguments += frame.fault, np.int64(frame.step)
        if not self.reductions:
            kernel((grid.blocks_for(items),), (grid.BLOCK,), arguments)
            return
        blocks, parts, size, spread = grid.teams_for(items, sizes[self.length], self.across)
        partials = cupy.empty(self.reductions * items * parts if parts > 1 else 0, np.int64)
        for phase in range(self.reductions + 1) if parts > 1 else [-1]:
            team = np.int64(size), np.int64(spread), np.int64(phase), partials
            kernel((blocks, parts), (grid.BLOCK,), arguments + team)


class Product(NamedTuple):
    """A matrix product, by cuBLAS."""

    left: int
    right: int
    result: int

    def run(self, frame: Frame) -> None:
        shape, dtype = frame.planned[self.result]
        if frame.arrays[self.left].shape[-1] == 0:
            frame.arrays[self.result] = frame.cupy.zeros(shape, dtype)
            return
        left, right = frame.array(self.left), frame.array(self.right)
        if right.ndim == 2:  # one large product beats a batch of small ones
            left = left.reshape((-1, left.shape[-1]))
        frame.arrays[self.result] = frame.cupy.matmul(left, right).reshape(shape)


class View(NamedTuple):
    """A reshape, which moves nothing."""

    source: int
    result: int

    def run(self, frame: Frame) -> None:
        frame.arrays[self.result] = frame.array(self.source).reshape(frame.planned[self.result][0])


Task: TypeAlias = Launch | Product | View
