"""Kernels that sample an image at computed positions."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from symshape.base.faults import Fault
from symshape.ir.types import Array
from symshape.runtime.kernels.pool import image_of
from symshape.runtime.kernels.registry import integers, kernel, widened
from symshape.runtime.kernels.taps import Tap, interpolated, taps_around


def _reflected(positions: Array, size: int, align_corners: int) -> Array:
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    if not span:
        return positions * 0
    folded = np.abs(positions - low) % (2 * span)
    return np.asarray(np.minimum(folded, 2 * span - folded) + low)


def grid_taps(
    coordinates: Array, size: int, mode: str, padding_mode: str, align_corners: int
) -> list[Tap]:
    """The taps along one axis for coordinates that run from -1 to 1 across it."""
    if align_corners:
        positions = (coordinates + 1) / 2 * (size - 1)
    else:
        positions = ((coordinates + 1) * size - 1) / 2
    if padding_mode == "zeros":
        return taps_around(positions, size, mode)
    if padding_mode == "reflection":
        positions = _reflected(positions, size, align_corners)
    if mode != "cubic":
        positions = np.clip(positions, 0, size - 1)
    taps = taps_around(positions, size, mode)
    if mode != "cubic":  # a tap that is outside has no weight
        return taps
    if padding_mode == "reflection":
        return [Tap(_reflected(i, size, align_corners).astype(np.intp), w) for i, w in taps]
    return [Tap(np.clip(index, 0, size - 1), weight) for index, weight in taps]


@kernel("GridSample")
def grid_sample(
    x: Array, grid: Array, *, align_corners: int, mode: str, padding_mode: str
) -> Array:
    """A grid point that is nan gives nan, as does an infinite one under reflection."""
    batch, channels, *sizes = x.shape
    shape = (batch, channels, *grid.shape[1:-1])
    if not (x.size and grid.size):
        return np.zeros(shape, x.dtype)
    points = widened(grid).reshape(batch, -1, len(sizes))
    if x.dtype == np.float64:
        points = points.astype(np.float64)
    taps = [
        grid_taps(points[..., -1 - axis], size, mode, padding_mode, align_corners)
        for axis, size in enumerate(sizes)
    ]
    if mode == "nearest" and x.dtype.kind != "f":  # a float weight would round a large integer
        taps = [[Tap(index, (weight == 1))] for ((index, weight),) in taps]
    return np.ascontiguousarray(interpolated(x, taps), x.dtype).reshape(shape)


@kernel("AffineGrid")
def affine_grid(theta: Array, size: Array, *, align_corners: int) -> Array:
    batch, _, *sizes = integers(size)
    if theta.shape != (batch, len(sizes), len(sizes) + 1):
        raise ValueError(f"theta of shape {list(theta.shape)} does not fit {integers(size)}")
    # With corners aligned, a lone pixel is on both; onnxruntime puts it at 1.
    lines = [
        np.linspace(1, -1, count)[::-1] * (1 if align_corners else 1 - 1 / max(count, 1))
        for count in sizes
    ]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)], -1)
    grid = points.reshape(-1, len(sizes) + 1) @ theta.swapaxes(1, 2)
    return np.asarray(grid, theta.dtype).reshape(batch, *sizes, len(sizes))


def _bin_taps(start: float, length: float, bins: int, count: int, size: int) -> list[Tap]:
    """Taps `[bins, count]` for `count` evenly spread samples in each bin of a region."""
    width = length / bins
    steps = np.arange(max(bins, count), dtype=np.result_type(width))
    positions = start + steps[:bins, None] * width + (steps[:count] + 0.5) * width / count
    near = (positions >= -1) & (positions <= size)  # within a pixel, the edge is repeated
    return taps_around(np.where(near, np.clip(positions, 0, size - 1), -2), size, "linear")


@kernel("RoiAlign")
def roi_align(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    coordinate_transformation_mode: str,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
) -> Array:
    shifted, bins = coordinate_transformation_mode == "half_pixel", (output_height, output_width)
    corners = widened(rois) * spatial_scale - (0.5 if shifted else 0)
    if not np.isfinite(corners).all():
        raise Fault.ENDLESS_REGION.error()
    starts, lengths = corners[:, 1::-1], (corners[:, 2:] - corners[:, :2])[:, ::-1]
    lengths = lengths if shifted else np.maximum(lengths, 1)
    y = np.zeros((len(rois), x.shape[1], *bins), x.dtype)
    for pooled, index, start, length in zip(y, batch_indices, starts, lengths, strict=True):
        image = image_of(x, index)
        counts = [
            sampling_ratio if sampling_ratio > 0 else math.ceil(length[i] / bins[i]) for i in (0, 1)
        ]
        if min(counts) < 1 or not image.size:
            continue
        rows, columns = (
            _bin_taps(start[i], length[i], bins[i], counts[i], image.shape[1 + i]) for i in (0, 1)
        )
        terms = (_weighted(image, row, column) for row in rows for column in columns)
        if mode == "max":  # of the weighted corners, as onnxruntime and ONNX's own tests have it
            pooled[...] = reduce(np.maximum, terms).max((2, 4))
        else:
            pooled[...] = reduce(np.add, terms).mean((2, 4))
    return y


@kernel("RoiAlignChannelsLast")
def roi_align_channels_last(x: Array, *regions: Array, **attrs: Any) -> Array:
    return np.moveaxis(roi_align(np.moveaxis(x, 3, 1), *regions, **attrs), 1, 3)


def _weighted(image: Array, row: Tap, column: Tap) -> Array:
    """A pixel that has no weight counts as 0, even if it is nan or infinite."""
    pixels = image.take(row.place, 1, mode="clip").take(column.place, 3, mode="clip")
    weights = np.multiply.outer(_inside(row, image.shape[1]), _inside(column, image.shape[2]))
    return np.where(weights == 0, 0, pixels * weights)


def _inside(tap: Tap, size: int) -> Array:
    return np.where((tap.place >= 0) & (tap.place < size), tap.weight, 0)
