"""One call's work on the device. The host program knows it as `device`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from symshape.runtime.cuda import grid
from symshape.runtime.cuda.device import to_device
from symshape.runtime.info import ProgramInfo, Timing
from symshape.runtime.module import Log

Shape = tuple[int, ...]


class GridKernel(NamedTuple):
    name: str
    across: bool
    reductions: int
    checks_indices: bool


class Resident(NamedTuple):
    """What a program keeps on one device."""

    kernels: Sequence[tuple[GridKernel, Any]]  # each with CuPy's function
    weights: Mapping[int, Any]  # by the identity of the host's array


class DeviceCall:
    def __init__(self, cupy: Any, resident: Resident, info: ProgramInfo, log: Log) -> None:
        self._cupy, self._resident, self._info, self._log = cupy, resident, info, log
        self._copies: dict[int, tuple[Any, Any]] = {}  # each array is copied once, and kept alive
        self._fault: Any = None  # see `ss_checked`
        self._last_timed: int | None = None
        self.empty = cupy.empty  # CuPy's pool reuses memory in the order of the stream

    def _fetch(self, x: Any) -> Any:
        if isinstance(x, self._cupy.ndarray) and x.flags.c_contiguous:
            return x
        if id(x) in self._resident.weights:
            return self._resident.weights[id(x)]
        if id(x) not in self._copies:
            self._copies[id(x)] = x, to_device(self._cupy, x)
        return self._copies[id(x)][1]

    def view(self, x: Any, shape: Shape) -> Any:
        return self._fetch(x).reshape(shape)

    def launch(
        self, node: int, number: int, buffers: Sequence[Any], sizes: Shape, extent: tuple[int, int]
    ) -> None:
        """`extent` is the number of items, and the longest loop that a team shares."""
        (kernel, function), (items, length) = self._resident.kernels[number], extent
        if not items:  # a grid of no blocks is an error
            return
        arguments = (*map(self._fetch, buffers), *map(np.int64, sizes))
        if kernel.checks_indices:
            if self._fault is None:
                self._fault = self._cupy.zeros(4, np.int64)
            arguments += self._fault, np.int64(node)
        with nullcontext() if self._log is None else self._timed(node, self._log):
            if not kernel.reductions:
                function((grid.blocks_for(items),), (grid.BLOCK,), arguments)
                return
            blocks, parts, size, spread = grid.teams_for(items, length, kernel.across)
            partials = self.empty(kernel.reductions * items * parts if parts > 1 else 0, np.int64)
            for phase in range(kernel.reductions + 1) if parts > 1 else [-1]:
                team = np.int64(size), np.int64(spread), np.int64(phase), partials
                function((blocks, parts), (grid.BLOCK,), arguments + team)

    def matmul(self, node: int, left: Any, right: Any, shape: Shape) -> Any:
        """By cuBLAS."""
        with nullcontext() if self._log is None else self._timed(node, self._log):
            if left.shape[-1] == 0:
                return self._cupy.zeros(shape, left.dtype)
            left, right = self._fetch(left), self._fetch(right)
            if right.ndim == 2:  # one large product beats a batch of small ones
                left = left.reshape((-1, left.shape[-1]))
            return self._cupy.matmul(left, right).reshape(shape)

    def settle(self) -> None:
        """Report bad data. This is the only time that a call waits for its kernels."""
        if self._fault is not None:
            (node, *details), self._fault = self._cupy.asnumpy(self._fault).tolist(), None
            if node:
                raise self._info.bad_data(node - 1, *details)
        self._last_timed = None

    @contextmanager
    def _timed(self, node: int, log: list[Timing]) -> Iterator[None]:
        stream = self._cupy.cuda.get_current_stream()
        start = stream.record()
        yield
        (end := stream.record()).synchronize()
        seconds = float(self._cupy.cuda.get_elapsed_time(start, end)) / 1000
        if self._last_timed == node:  # a kernel of several stages is listed once
            seconds += log.pop().seconds
        log.append(self._info.timing(node, seconds))
        self._last_timed = node
