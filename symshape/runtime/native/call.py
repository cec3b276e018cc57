"""One stretch of native kernels, as the host program calls it."""

from __future__ import annotations

import ctypes
import itertools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symshape.ir.errors import Error
from symshape.ir.types import Array
from symshape.runtime.inputs import bad_index
from symshape.runtime.native.library import Library
from symshape.runtime.native.packing import Weight
from symshape.runtime.program import Kernel, Timing
from symshape.runtime.recycling import LEAST_BYTES, aligned_bytes

_NEEDS_MEMORY, _BAD_INDEX = 1, 2  # what `ss_run` returns, in place of 0
_REPLY_BYTES = 64
# NumPy's C interface fixes where an array keeps its address: right after the object header.
# Reading it there saves a microsecond for each array, which is most of a small call.
_DATA_OFFSET = object.__basicsize__


class Result(NamedTuple):
    dtype: str
    rank: int


class _Arena:
    def __init__(self, size: int) -> None:
        self.memory = aligned_bytes(size)
        self.address, self.size = self.memory.ctypes.data, size

    def reply(self) -> list[int]:
        return self.memory[:24].view(np.int64).tolist()  # type: ignore[no-any-return]


def _plain(x: Any) -> Array:
    return np.require(np.asarray(x), requirements=["C", "A"])


@dataclass(eq=False)
class NativeCall:
    """Takes the operands, the symbols, then the dims of the results."""

    library: Library
    plan: str
    operand_count: int
    symbol_count: int
    results: list[Result]
    weights: list[Weight]
    kernels: list[Kernel]
    origins: list[str]  # to blame for a bad index in each kernel
    threads: int | None

    def load(self, log: list[Timing] | None = None) -> Callable[..., list[Array]]:
        code, idle, threads = self.library.code, self.library.idle_arenas, self.threads or 0
        run, plan = code.ss_run, ctypes.addressof(ctypes.c_char.in_dll(code, self.plan))
        addresses = np.array([weight.elements.ctypes.data for weight in self.weights], np.uintp)
        seconds = np.empty(len(self.kernels))
        fixed = addresses.ctypes.data, 0 if log is None else seconds.ctypes.data, _DATA_OFFSET
        given, count = self.operand_count, self.operand_count + len(self.results)
        symbols = slice(given, given + self.symbol_count)
        ends = itertools.accumulate((rank for _, rank in self.results), initial=symbols.stop)
        shapes = [
            (slice(*bounds), np.dtype(result.dtype))
            for bounds, result in zip(itertools.pairwise(ends), self.results, strict=True)
        ]
        pack = struct.Struct(f"{6 + 2 * count + self.symbol_count}q").pack
        empty, ndarray, recycled = np.empty, np.ndarray, self.library.results.like

        def call(*arguments: Any, _keeps: Any = (addresses, self)) -> list[Array]:
            results = [
                x if (x := empty(arguments[shape], dtype)).nbytes < LEAST_BYTES else recycled(x)
                for shape, dtype in shapes
            ]
            arrays = [
                x if type(x) is ndarray and (f := x.flags).c_contiguous and f.aligned else _plain(x)
                for x in arguments[:given]
            ]
            arrays += results
            rest = *map(id, arrays), *[x.nbytes for x in arrays], *arguments[symbols]
            if log is not None:
                seconds.fill(-1)
            try:
                arena = idle.pop()
            except IndexError:
                arena = _Arena(_REPLY_BYTES)
            while status := run(plan, pack(threads, arena.address, arena.size, *fixed, *rest)):
                if status != _NEEDS_MEMORY:
                    raise self._fault(status, *arena.reply())
                needed = arena.reply()[0]
                del arena
                # Room to spare, so that a growing KV cache need not move it at each step.
                arena = _Arena(needed + needed // 8)
            idle.append(arena)
            if log is not None:
                timed = zip(self.kernels, seconds.tolist(), strict=True)
                log.extend(Timing(*kernel, time) for kernel, time in timed if time >= 0)
            return results

        return call

    def _fault(self, status: int, step: int, index: int, size: int) -> Error:
        if status == _BAD_INDEX:
            return bad_index(self.origins[step], index, size)
        return Error(f"an operand of {self.origins[0]} or a later node has the wrong size")
