"""Kernels of the checks on data, and of sizes that data states."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symshape.base.faults import Fault
from symshape.ir.types import Array
from symshape.runtime.kernels.registry import kernel


@kernel("Checked")
def checked(x: Array, valid: Array, *, fault: str) -> Array:
    x, valid = np.broadcast_arrays(x, valid)
    if not valid.all():
        raise Fault[fault].error()
    return x


@kernel("Bind")
def bind(*sizes: Array, lows: Sequence[int], highs: Sequence[int]) -> Array:
    shape = [size.item() for size in sizes]
    for size, low, high in zip(shape, lows, highs, strict=True):
        if size < low or 0 <= high < size:
            raise Fault.BAD_SHAPE.error()
    return np.empty((0, *shape), bool)
