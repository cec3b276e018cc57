"""GridSample as arithmetic on coordinates, then gathers."""

from __future__ import annotations

import itertools
from functools import reduce
from typing import NamedTuple

from symshape.infer.composites.reduce import widened
from symshape.infer.composites.registry import W, composite
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.graph import Node, Value


class _Tap(NamedTuple):
    """A pixel along one axis, for each grid point."""

    position: Value
    inside: Value
    weight: Value | None


def _reflected(w: W, at: Value, size: Dim, align_corners: int) -> Value:
    low = 0 if align_corners else -0.5
    span = w.scalar(d.maximum(d.sub(size, 1) if align_corners else size, 1), at.dtype)
    offset = w.Sub(at, low)
    distance = w.Where(w.Less(offset, 0), w.Neg(offset), offset)
    flips = w.Floor(w.Div(distance, span))
    rest = w.Sub(distance, w.Mul(flips, span))
    even = w.Equal(w.Mul(w.Floor(w.Mul(flips, 0.5)), 2), flips)
    return w.Add(w.Where(even, rest, w.Sub(span, rest)), low)


def _taps(w: W, at: Value, size: Dim, mode: str, padding: str, align_corners: int) -> list[_Tap]:
    last = w.scalar(d.sub(size, 1), at.dtype)
    if align_corners:
        at = w.Mul(w.Mul(w.Add(at, 1), 0.5), last)
    else:
        at = w.Mul(w.Sub(w.Mul(w.Add(at, 1), size), 1), 0.5)
    if padding == "reflection":
        at = _reflected(w, at, size, align_corners)
    if padding != "zeros":  # not Clip: on the border itself the gradient is 0
        at = w.Where(w.LessOrEqual(at, 0), 0, w.Where(w.GreaterOrEqual(at, last), last, at))

    def tap(pixel: Value, weight: Value | None) -> _Tap:
        inside = w.And(w.GreaterOrEqual(pixel, 0), w.LessOrEqual(pixel, last))
        # Not every CPU has vector instructions that turn floats into int64.
        position = w.Cast(w.Where(inside, pixel, 0), to="int32")
        return _Tap(w.Cast(position, to="int64"), inside, weight)

    if mode == "nearest":
        return [tap(w.Round(at), None)]
    below = w.Floor(at)
    fraction = w.Where(w.Less(w.Abs(at), float("inf")), w.Sub(at, below), 0)
    return [tap(below, w.Sub(1, fraction)), tap(w.Add(below, 1), fraction)]


@composite("GridSample")
def grid_sample(
    w: W, node: Node, x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: int
) -> Value | None:
    if mode not in ("linear", "nearest") or "float" not in x.dtype:
        return None
    batch, channels, *sizes = x.dims
    points, pixels = d.prod(grid.dims[1:-1]), d.prod(sizes)
    image = w.reshape(widened(w, x), (batch, channels, pixels))
    # A point outside the image reads the first pixel and drops it, so there has to be one.
    if not w.facts.proves(d.ge(pixels, 1)):
        image = w.Conform(image, shape=(batch, channels, d.maximum(pixels, 1)))
    listed = w.reshape(widened(w, grid), (batch, 1, points, len(sizes)))
    taps = []
    for axis, size in enumerate(sizes):
        column = len(sizes) - 1 - axis  # a point lists the last axis first
        at = w.reshape(w.slice(listed, 3, column, column + 1), (batch, 1, points))
        taps.append(_taps(w, at, size, mode, padding_mode, align_corners))
    terms = []
    for corner in itertools.product(*taps):
        position = corner[0].position
        for size, tap in zip(sizes[1:], corner[1:], strict=True):
            position = w.Add(w.Mul(position, size), tap.position)
        inside = reduce(w.And, (tap.inside for tap in corner))
        positions = w.Expand(w.Where(inside, position, 0), [batch, channels, points])
        term = w.Where(inside, w.GatherElements(image, positions, axis=2), 0)
        if weights := [tap.weight for tap in corner if tap.weight is not None]:
            term = w.Mul(term, w.cast(reduce(w.Mul, weights), term.dtype))
        terms.append(term)
    return w.reshape(w.cast(reduce(w.Add, terms), x.dtype), node.output.dims)
