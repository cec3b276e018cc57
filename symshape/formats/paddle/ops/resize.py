"""Resizing. Paddle scales a size in float64, where ONNX's Resize does so in float32."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from symshape.formats.paddle.op_writer import OpWriter, translates
from symshape.ir.graph import Value
from symshape.symbolic import dims as d

_LARGEST_DENOMINATOR = 1024


@translates("nearest_interp linear_interp bilinear_interp trilinear_interp bicubic_interp")
def interpolate(
    w: OpWriter,
    x: Value,
    size_vector: Value | None,
    size_list: list[Value] | None,
    scale_vector: Value | None,
    *,
    data_format: str,
    out_d: int,
    out_h: int,
    out_w: int,
    scale: Sequence[float],
    interp_method: str,
    align_corners: bool,
    align_mode: int,
) -> Value:
    attrs = _sampling(interp_method, align_corners, align_mode)
    count, sizes = len(x.dims) - 2, size_list or size_vector

    def resized(x: Value) -> Value:
        if sizes is None and scale_vector:
            return _by_scales(w, x, w.Expand(w.cast(scale_vector, "float64"), [count]), attrs)
        if sizes is None and scale:
            return _by_scales(w, x, w.number(np.broadcast_to(scale, count), "float64"), attrs)
        wanted = w.vector(sizes or [out_d, out_h, out_w][-count:])
        if attrs.get("nearest_mode") == "floor":
            before, after = w.cast(w.Shape(x, start=2), "float32"), w.cast(wanted, "float32")
            return _nearest(w, x, wanted, w.Div(before, w.Max(after, 1)))
        return w.Resize(x, None, None, wanted, axes=list(range(2, 2 + count)), **attrs)

    def work(x: Value) -> Value:
        result = resized(x)
        if attrs["mode"] == "cubic" and not align_corners:
            several = d.all_of(d.ne(dim, 1) for dim in result.dims[2:])
            w.rely_on(several, "Paddle's bicubic resizing to a single pixel is not supported")
        return result

    return w.channels_first(x, data_format, work)


def _sampling(method: str, align_corners: bool, align_mode: int) -> dict[str, Any]:
    mode = method.removeprefix("bi").removeprefix("tri")
    if align_corners:
        coordinates = "align_corners"
    elif mode == "nearest" or (mode == "linear" and align_mode):
        coordinates = "asymmetric"
    else:  # they differ where the result has one pixel
        coordinates = "pytorch_half_pixel" if method.startswith("bi") else "half_pixel"
    attrs = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attrs["nearest_mode"] = "round_prefer_ceil" if align_corners else "floor"
    return attrs


def _by_scales(w: OpWriter, x: Value, scales: Value, attrs: dict[str, Any]) -> Value:
    known, axes = w.numbers(scales), list(range(2, len(x.dims)))
    if known is not None and all(0 < s < np.inf and np.frexp(s)[0] == 0.5 for s in known):
        return w.Resize(x, None, w.number([1, 1, *known], "float32"), **attrs)  # all is exact
    sizes = w.vector([_scaled(w, w.size(x, axis), w.Gather(scales, [axis - 2])) for axis in axes])
    if attrs["coordinate_transformation_mode"] == "align_corners":
        return w.Resize(x, None, None, sizes, axes=axes, **attrs)
    if attrs["mode"] == "nearest":
        result = _nearest(w, x, sizes, w.cast(w.Reciprocal(scales), "float32"))
    else:
        factors = w.cast(scales, "float32") if known is None else _rounded_up(w, known)
        enough = w.Resize(x, None, factors, axes=axes, **attrs)
        result = w.Slice(enough, [0] * len(axes), sizes, axes)
    if known is not None and not all(1 <= scale < 2 for scale in known):
        return result
    # An image whose size stays is copied, whatever the scales.
    growth = w.Sub(sizes, w.Shape(x, start=2))
    stays = reduce(w.And, (w.Equal(w.item(growth, axis - 2), 0) for axis in axes))
    return w.Where(stays, w.Pad(x, w.vector([*[0] * len(axes), growth]), None, axes), result)


def _scaled(w: OpWriter, size: Value, scale: Value) -> Value:
    if (known := w.numbers(scale)) is not None:
        # A fraction that was rounded up has the same floors, and gives a formula.
        fraction = Fraction(known[0]).limit_denominator(_LARGEST_DENOMINATOR)
        if fraction <= known[0] == float(fraction):
            return w.Div(w.Mul(size, fraction.numerator), fraction.denominator)
    return w.cast(w.Mul(w.cast(size, "float64"), scale), "int64")


def _rounded_up(w: OpWriter, scales: Sequence[float]) -> Value:
    """Scales in float32 with which Resize gives no fewer pixels than Paddle."""
    rounded = np.array(scales, "float32")
    above = np.nextafter(rounded, np.float32(np.inf))
    return w.constant(np.where(rounded < np.array(scales), above, rounded))


def _nearest(w: OpWriter, x: Value, sizes: Value, steps: Value) -> Value:
    """Paddle multiplies a place by a float32 step. Resize divides it, which rounds otherwise."""
    for index in reversed(range(len(x.dims) - 2)):
        places = w.cast(w.Range(0, w.Squeeze(w.item(sizes, index)), 1), "float32")
        sources = w.cast(w.Mul(places, w.Gather(steps, [index])), "int64")
        x = w.Gather(x, w.Min(sources, w.Sub(w.size(x, index + 2), 1)), axis=index + 2)
    return x
