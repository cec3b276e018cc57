"""Weights in the layout that native kernels read."""

from __future__ import annotations

from typing import Any

import numpy as np

from symshape.ir.types import Array
from symshape.runtime.recycling import CACHE_LINE, aligned_bytes

PANEL = 16  # columns; the same on every CPU, so that a pickled program runs on any


class Weight:
    """A constant whose elements start on a cache line."""

    def __init__(self, elements: Array) -> None:
        if not elements.flags.c_contiguous or elements.ctypes.data % CACHE_LINE:
            copy = aligned_bytes(elements.nbytes).view(elements.dtype).reshape(elements.shape)
            copy[...] = elements
            elements = copy
        self.elements = elements

    @staticmethod
    def of(array: Array, packed: bool, transposed: bool) -> Weight:
        """Packing stores each matrix as panels of columns, the last one filled up with zeros."""
        if not packed:
            return Weight(array)
        array = array.mT if transposed else array
        if spare := -array.shape[-1] % PANEL:
            array = np.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, spare)])
        panels = array.reshape(*array.shape[:-1], array.shape[-1] // PANEL, PANEL)
        return Weight(panels.swapaxes(-2, -3))

    def __reduce__(self) -> tuple[Any, ...]:
        return Weight, (self.elements,)
