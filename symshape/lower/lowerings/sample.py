"""Ops that sample images."""

from __future__ import annotations

from typing import Any

from symshape.ir.dtypes import FLOAT32, FLOAT64
from symshape.ir.graph import Node, Value
from symshape.lower.lowerings.registry import lowering
from symshape.lower.lowerings.sizes import W
from symshape.rewriting.rewriter import Replacement
from symshape.symbolic import dims as d


@lowering("RoiAlign")
def roi_align(w: W, node: Node, x: Value, rois: Value, images: Value, **attrs: Any) -> Replacement:
    if x.dtype.compute != FLOAT32 or node.binds:
        return None
    pixels = w.Transpose(w.cast(x, FLOAT32), perm=(0, 2, 3, 1))
    pooled = w.RoiAlignChannelsLast(pixels, w.cast(rois, FLOAT32), images, **attrs)
    return w.cast(w.Transpose(pooled, perm=(0, 3, 1, 2)), x.dtype)


@lowering("AffineGrid")
def affine_grid(w: W, node: Node, theta: Value, size: Value, *, align_corners: int) -> Replacement:
    if node.binds or size.tensor.contents is None or None in size.tensor.contents.tolist():
        return None
    batch, *sizes, rank = node.output.dims
    dtype = theta.dtype.compute

    def column(number: int) -> Value:
        taken = w.slice(w.cast(theta, dtype), 2, number, number + 1)
        return w.reshape(taken, (batch, *[1] * len(sizes), rank))

    grid = column(len(sizes))
    for axis, count in enumerate(sizes):
        steps = w.Mul(w.cast(w.positions(count), FLOAT64), 2)
        if align_corners:  # a lone pixel is at 1
            line = w.Add(
                w.Div(w.Sub(steps, d.mul(2, d.sub(count, 1))), d.maximum(d.sub(count, 1), 1)), 1
            )
        else:
            line = w.Div(w.Sub(steps, d.sub(count, 1)), count)
        line = w.reshape(w.cast(line, dtype), (count, *[1] * (len(sizes) - axis)))
        grid = w.Add(grid, w.Mul(line, column(len(sizes) - 1 - axis)))
    return w.cast(grid, theta.dtype)
