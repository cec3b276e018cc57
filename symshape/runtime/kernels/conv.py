"""Convolution kernels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from symshape.ir.types import Array
from symshape.ir.windows import WindowAxis, transposed_window_axes, window_axes
from symshape.runtime.kernels.registry import integers, kernel, rounds_once, widened
from symshape.runtime.kernels.taps import interpolated, kernel_taps, taps_around, windows

_UNFOLDED = 1 << 20  # elements copied out of the windows at a time


def _with_bias(y: Array, bias: Array | None, dtype: np.dtype[Any]) -> Array:
    if bias is not None:
        y += bias.reshape(len(bias), *(1,) * (y.ndim - 2))
    return y.astype(dtype, copy=False)


def _filtered(taps: Array, w: Array, group: int) -> Array:
    """`[batch, filters, *output]` from the windows `[batch, channels, *kernel, *output]`."""
    batch, output = len(taps), taps.shape[w.ndim :]
    depth = math.prod(w.shape[1:])
    columns = np.ascontiguousarray(taps).reshape(batch, group, depth, math.prod(output))
    y = np.matmul(widened(w).reshape(group, len(w) // group, depth), columns)
    return np.asarray(y).reshape(batch, len(w), *output)


@kernel("Conv")
def conv(x: Array, w: Array, bias: Array | None = None, *, group: int = 1, **attrs: Any) -> Array:
    taps, w = windows(widened(x), window_axes(x.shape[2:], w.shape[2:], attrs)), widened(w)
    y = np.empty((len(x), len(w), *taps.shape[w.ndim :]), taps.dtype)
    lines = y.shape[2]
    step = max(_UNFOLDED * lines // max(taps.size, 1), 1)
    for start in range(0, lines, step):
        part = slice(start, start + step)
        y[:, :, part] = _filtered(taps[(*[slice(None)] * w.ndim, part)], w, group)
    return _with_bias(y, bias, x.dtype)


def _overlap_add(y: Array, parts: Iterable[Array], axes: Sequence[WindowAxis]) -> None:
    """Add the part of each tap to `y` where that tap of each window lies, if it is inside."""
    for tap, part in zip(kernel_taps(axes), parts, strict=True):
        sources: list[Any] = [...]
        targets: list[Any] = [...]
        for index, (j, axis) in enumerate(zip(tap, axes, strict=True), start=2):
            shift, stride = j * axis.dilation - axis.before, axis.stride
            first = max(-(shift // stride), 0)
            end = min((y.shape[index] - 1 - shift) // stride + 1, part.shape[index])
            count, start = max(end - first, 0), first * stride + shift
            sources.append(slice(first, first + count))
            targets.append(slice(start, start + count * stride, stride))
        y[tuple(targets)] += part[tuple(sources)]


@kernel("ConvTranspose")
def conv_transpose(
    x: Array, w: Array, bias: Array | None = None, *, group: int = 1, **attrs: Any
) -> Array:
    batch, channels, *sizes = x.shape
    axes, filters = transposed_window_axes(sizes, w.shape[2:], attrs), w.shape[1] * group
    columns = widened(x).reshape(batch, group, channels // group, math.prod(sizes))
    grouped = widened(w).reshape(group, channels // group, w.shape[1], math.prod(w.shape[2:]))
    by_tap = np.ascontiguousarray(grouped.transpose(3, 0, 2, 1))
    y = np.zeros((batch, filters, *(axis.output for axis in axes)), columns.dtype)
    product = np.multiply if channels == group else np.matmul
    parts = (product(weights, columns).reshape(batch, filters, *sizes) for weights in by_tap)
    _overlap_add(y, parts, axes)
    return _with_bias(y, bias, x.dtype)


@kernel("DeformConv")
def deform_conv(
    x: Array,
    w: Array,
    offset: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    group: int,
    offset_group: int,
    **attrs: Any,
) -> Array:
    batch, channels, *sizes = x.shape
    axes, rank, count = window_axes(sizes, w.shape[2:], attrs), len(sizes), batch * offset_group
    output = [int(axis.output) for axis in axes]
    area, places = math.prod(w.shape[2:]), math.prod(output)
    offsets = widened(offset).reshape(count, area, rank, places)
    lattice = np.indices((*w.shape[2:], *output)).reshape(2, rank, area, places)
    taps = []
    for i, axis in enumerate(axes):
        regular = lattice[0, i] * axis.dilation + lattice[1, i] * axis.stride - axis.before
        positions = regular.astype(offsets.dtype) + offsets[:, :, i]
        taps.append(taps_around(positions.reshape(count, area * places), int(axis.size), "linear"))
    samples = interpolated(widened(x).reshape(count, channels // offset_group, *sizes), taps)
    if mask is not None:
        samples *= mask.reshape(count, 1, area * places)
    y = _filtered(samples.reshape(batch, channels, *w.shape[2:], *output), w, group)
    return _with_bias(y, bias, x.dtype)


@kernel("Col2Im")
@rounds_once
def col2im(x: Array, image_shape: Array, block_shape: Array, **attrs: Any) -> Array:
    image, block = integers(image_shape), integers(block_shape)
    axes, area = window_axes(image, block, attrs), math.prod(block)
    batch, channels, counts = len(x), x.shape[1] // area, [axis.output for axis in axes]
    if x.shape[1:] != (channels * area, math.prod(counts)) or min(counts) < 1:
        raise ValueError(f"{list(x.shape)} does not hold the blocks {block} of the image {image}")
    y = np.zeros((batch, channels, *image), x.dtype)
    _overlap_add(y, np.moveaxis(x.reshape(batch, channels, area, *counts), 2, 0), axes)
    return y
