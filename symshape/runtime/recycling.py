"""Memory for large results. Fresh pages from the system cost more than most kernels do."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from symshape.ir.dtypes import dtype_name

if TYPE_CHECKING:
    from symshape.ir.types import Array

CACHE_LINE = 64
LEAST_BYTES = 1 << 17  # the C library reuses smaller blocks itself
_SPARE_BLOCKS = 16


def aligned_bytes(count: int) -> Array:
    spare = np.empty(count + CACHE_LINE, np.uint8)
    start = -spare.ctypes.data % CACHE_LINE
    return spare[start : start + count]


class Lease:
    """The base of one result. Its block goes back when the last view of that result is gone."""

    def __init__(self, block: Array, like: Array, idle: deque[Array]) -> None:
        self._block, self._idle = block, idle
        self.__array_interface__ = {
            **block.__array_interface__,
            "shape": like.shape,
            "typestr": like.dtype.str,
        }

    def __del__(self) -> None:
        self._idle.append(self._block)


class Recycler:
    """It keeps a block for each of a call's `results`, and some more."""

    def __init__(self, results: int = 0) -> None:
        self._idle: deque[Array] = deque(maxlen=results + _SPARE_BLOCKS)

    def like(self, x: Array) -> Array:
        """An uninitialised array of the same shape and dtype."""
        if dtype_name(x.dtype).is_extension:  # the array interface cannot name its dtype
            return np.empty_like(x)
        return np.asarray(Lease(self._block(x.nbytes), x, self._idle))

    def _block(self, size: int) -> Array:
        unfit: list[Array] = []
        while True:
            try:
                block = self._idle.pop()
            except IndexError:
                # Sizes have changed, so the block that has waited longest is let go.
                self._idle.extend(unfit[-2::-1])
                return aligned_bytes(size + size // 8)  # a cache is a little longer at each call
            if size <= len(block) <= 2 * size:
                self._idle.extend(unfit[::-1])
                return block
            unfit.append(block)
