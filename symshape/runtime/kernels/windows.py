"""The sliding-window views, and the depthwise product."""

from __future__ import annotations

import numpy as np

from symshape.ir.types import Array
from symshape.runtime.kernels.registry import kernel as register
from symshape.runtime.kernels.registry import rounds_once

Ints = tuple[int, ...]


@register("Windows")
def windows(x: Array, *, kernel: Ints, strides: Ints, dilations: Ints, counts: Ints) -> Array:
    steps = [
        step * n for by in (dilations, strides) for step, n in zip(by, x.strides[2:], strict=True)
    ]
    shape = (*x.shape[:2], *kernel, *counts)
    return np.lib.stride_tricks.as_strided(x, shape, (*x.strides[:2], *steps), writeable=False)


@register("Patches")
def patches(
    x: Array, padding: Array | None = None, *, before: Ints, after: Ints, **attrs: Ints
) -> Array:
    pads = [(0, 0), *zip(before, after, strict=True), (0, 0)]
    padded = np.pad(x, pads, constant_values=0 if padding is None else padding)
    view, rank = windows(np.moveaxis(padded, -1, 1), **attrs), len(before)
    return view.transpose(0, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank), 1)


@register("Depthwise")
@rounds_once
def depthwise(patches: Array, weights: Array) -> Array:
    result: Array = np.einsum("...tc,tc->...c", patches, weights)
    return result


@register("DepthwiseInteger")
def depthwise_integer(patches: Array, weights: Array) -> Array:
    return depthwise(patches, weights.astype(np.int32))
