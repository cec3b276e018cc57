"""The sliding-window view."""

from __future__ import annotations

import numpy as np

from symshape.ir.types import Array
from symshape.runtime.kernels.registry import kernel as register

Ints = tuple[int, ...]


@register("Windows")
def windows(x: Array, *, kernel: Ints, strides: Ints, dilations: Ints, counts: Ints) -> Array:
    steps = [
        step * n for by in (dilations, strides) for step, n in zip(by, x.strides[2:], strict=True)
    ]
    shape = (*x.shape[:2], *kernel, *counts)
    return np.lib.stride_tricks.as_strided(x, shape, (*x.strides[:2], *steps), writeable=False)
