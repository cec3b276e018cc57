"""Convolutions and pools as matrix products and reductions over a view of their windows."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symshape.ir.graph import Graph, Node, Value
from symshape.ir.windows import WindowAxis, counted_axes, transposed_window_axes, window_axes
from symshape.rewrite.formulas import W, mean, peak, rounds_once, total, widened
from symshape.rewrite.rewriter import Replacement, rewrite
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim

_MOST_OVERLAPS = 64  # each is a term of a sum that is written out


def products(graph: Graph) -> Graph:
    """Leave MatMul, between operands of rank 2 or more, as the only op that contracts."""
    return rewrite(graph, _rewrite)


def _rewrite(w: W, node: Node) -> Replacement:
    given = [value for value in (*node.inputs, *node.outputs) if value is not None]
    if node.op not in _REWRITES or node.binds or len(node.outputs) > 1:
        return None
    if any(v.shape is None or not v.dtype.is_float for v in given):
        return None
    return _REWRITES[node.op](w, node, *node.inputs)


def _matmul(w: W, node: Node, a: Value, b: Value) -> Value | None:
    if len(a.dims) > 1 and len(b.dims) > 1 and b.dims[-1] != 1:
        return None
    if len(b.dims) > 1 and b.dims[-1] != 1:
        result = w.MatMul(w.reshape(a, (1, *a.dims)), b)
    else:  # one column is a dot product for each row
        column = b.dims if len(b.dims) == 1 else (*b.dims[:-2], 1, b.dims[-2])
        result = w.ReduceSum(w.Mul(widened(w, a), widened(w, w.reshape(b, column))), [-1])
    return w.reshape(w.cast(result, a.dtype), node.output.dims)


def _padded(w: W, x: Value, before: Sequence[Dim], after: Sequence[Dim], value: float = 0) -> Value:
    if all(amount == 0 for amount in (*before, *after)):
        return x
    return w.Pad(x, [0, 0, *before, 0, 0, *after], value)


def _overhang(w: W, axis: WindowAxis) -> Dim:
    """How far the last window reaches past the image; `ceil_mode` may take it past the padding."""
    beyond = d.sub(axis.reach, d.add(axis.before, axis.size))
    return axis.after if w.facts.proves(d.le(beyond, axis.after)) else d.maximum(beyond, axis.after)


def _windows(w: W, x: Value, axes: Sequence[WindowAxis], outside: float = 0) -> Value:
    return w.Windows(
        _padded(w, x, [a.before for a in axes], [_overhang(w, a) for a in axes], outside),
        kernel=[axis.kernel for axis in axes],
        strides=[axis.stride for axis in axes],
        dilations=[axis.dilation for axis in axes],
        counts=[axis.output for axis in axes],
    )


def _correlate(w: W, x: Value, filters: Value, axes: Sequence[WindowAxis]) -> Value:
    """`filters` is [groups, filters in each, taps]; the result is [N, groups, filters, windows]."""
    groups, each, taps = filters.dims
    counts = [axis.output for axis in axes]
    windows = _windows(w, x, axes)
    if each == 1:  # too thin for a matrix product
        inner = (d.floordiv(x.dims[1], groups), *(axis.kernel for axis in axes))
        grouped = w.reshape(windows, (x.dims[0], groups, *inner, *counts))
        weights = w.reshape(filters, (groups, *inner, *[1] * len(axes)))
        summed = total(w, w.Mul(widened(w, grouped), widened(w, weights)), range(2, 3 + len(axes)))
        return w.cast(summed, x.dtype)
    return w.MatMul(filters, w.reshape(windows, (x.dims[0], groups, taps, d.prod(counts))))


def _with_bias(w: W, x: Value, bias: Value | None) -> Value:
    return x if bias is None else w.Add(x, w.reshape(bias, (*bias.dims, *[1] * (len(x.dims) - 2))))


@rounds_once
def _conv(w: W, node: Node, x: Value, weight: Value, bias: Value | None = None) -> Value | None:
    if not all(isinstance(taps, int) for taps in weight.dims[2:]):
        return None
    groups = node.attrs["group"]
    shape = groups, d.floordiv(weight.dims[0], groups), d.prod(weight.dims[1:])
    axes = window_axes(x.dims[2:], weight.dims[2:], node.attrs)
    result = _correlate(w, x, w.reshape(weight, shape), axes)
    return _with_bias(w, w.reshape(result, node.output.dims), bias)


@rounds_once
def _conv_transpose(
    w: W, node: Node, x: Value, weight: Value, bias: Value | None = None
) -> Value | None:
    """Outputs that lie a stride apart use the same taps, so each such phase is computed as one."""
    if not all(isinstance(size, int) for size in weight.dims):
        return None
    axes = transposed_window_axes(x.dims[2:], weight.dims[2:], node.attrs)
    if any(axis.dilation != 1 for axis in axes):
        return None
    # Padding must meet no infinity in a product, as 0 * inf is nan.
    if _is_finite(weight) and all(axis.kernel % axis.stride == 0 for axis in axes):
        phases = _phases_by_convolution(w, x, weight, node.attrs["group"], axes)
    elif all(axis.kernel <= _MOST_OVERLAPS * axis.stride for axis in axes):
        phases = _phases_by_overlap_add(w, x, weight, node.attrs["group"], axes)
    else:
        return None
    rank = len(axes)
    order = [axis for i in range(rank) for axis in (2 + rank + i, 2 + i)]
    lengths = list(map(d.mul, phases.dims[2 : 2 + rank], phases.dims[2 + rank :]))
    full = w.reshape(w.Transpose(phases, perm=(0, 1, *order)), (*phases.dims[:2], *lengths))
    after = [d.sub(d.add(a.before, a.output), n) for a, n in zip(axes, lengths, strict=True)]
    return _with_bias(w, _padded(w, full, [d.neg(axis.before) for axis in axes], after), bias)


def _is_finite(weight: Value) -> bool:
    known = weight.tensor.constant
    return known is not None and bool(np.isfinite(known.read()).all())


def _phases_by_convolution(
    w: W, x: Value, weight: Value, groups: int, axes: Sequence[WindowAxis]
) -> Value:
    """[N, filters, *phases, *positions], as a plain convolution of the padded input."""
    sources, each, rank = weight.dims[0] // groups, weight.dims[1], len(axes)
    strides = [axis.stride for axis in axes]
    taps = [axis.kernel // axis.stride for axis in axes]
    pairs = [size for pair in zip(taps, strides, strict=True) for size in pair]
    phased = w.reshape(weight, (groups, sources, each, *pairs))
    tap_axes, phase_axes = list(range(3, 3 + 2 * rank, 2)), range(4, 4 + 2 * rank, 2)
    flipped = w.Slice(phased, [-1] * rank, [-n - 1 for n in taps], tap_axes, [-1] * rank)
    filters = w.reshape(
        w.Transpose(flipped, perm=(0, 2, *phase_axes, 1, *tap_axes)),
        (groups, each * math.prod(strides), sources * math.prod(taps)),
    )
    plain = [
        WindowAxis(axis.size, n, 1, 1, n - 1, n - 1, d.add(axis.size, n - 1))
        for n, axis in zip(taps, axes, strict=True)
    ]
    shape = x.dims[0], groups * each, *strides, *(axis.output for axis in plain)
    return w.reshape(_correlate(w, x, filters, plain), shape)


def _phases_by_overlap_add(
    w: W, x: Value, weight: Value, groups: int, axes: Sequence[WindowAxis]
) -> Value:
    """The same, by multiplying each pixel by every tap and adding the products that overlap."""
    sources = weight.dims[0] // groups
    filters = w.Transpose(
        w.reshape(weight, (groups, sources, d.prod(weight.dims[1:]))), perm=(0, 2, 1)
    )
    pixels = w.reshape(x, (x.dims[0], groups, sources, d.prod(x.dims[2:])))
    multiply = w.Mul if sources == 1 else w.MatMul
    shape = x.dims[0], groups * weight.dims[1], *weight.dims[2:], *x.dims[2:]
    parts = w.reshape(multiply(widened(w, filters), widened(w, pixels)), shape)
    for index, axis in enumerate(axes, start=2):
        count, shifted = d.ceildiv(axis.kernel, axis.stride), []
        for shift in range(count):
            first, end = shift * axis.stride, (shift + 1) * axis.stride
            pads = [0, shift, max(end - axis.kernel, 0), count - 1 - shift]
            taps = w.slice(parts, index, first, end)
            shifted.append(w.Pad(taps, pads, None, [index, index + len(axes)]))
        parts = functools.reduce(w.Add, shifted)
    return w.cast(parts, x.dtype)


def _pool(w: W, node: Node, x: Value) -> Value:
    axes = window_axes(x.dims[2:], node.attrs["kernel_shape"], node.attrs)
    taps = range(2, 2 + len(axes))
    if node.op == "MaxPool":
        return w.reshape(peak(w, _windows(w, x, axes, -math.inf), taps), node.output.dims)
    wide = widened(w, x)
    counted = counted_axes(axes, node.attrs["count_include_pad"])
    count: Any = math.prod(node.attrs["kernel_shape"])
    if any(axis.before != 0 or _overhang(w, axis) != 0 for axis in counted):
        ones = w.fill((1, 1, *(axis.size for axis in counted)), 1, wide.dtype)
        # A window that is all padding has the average 0.
        count = w.Max(total(w, _windows(w, ones, counted), taps), 1)
    result = w.Div(total(w, _windows(w, wide, axes), taps), count)
    return w.reshape(w.cast(result, x.dtype), node.output.dims)


def _global_pool(w: W, node: Node, x: Value) -> Value:
    reduce = peak if node.op == "GlobalMaxPool" else mean
    return w.cast(reduce(w, widened(w, x), range(2, len(x.dims))), x.dtype)


_REWRITES: dict[str, Callable[..., Value | None]] = {
    "MatMul": _matmul,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _pool,
    "AveragePool": _pool,
    "GlobalMaxPool": _global_pool,
    "GlobalAveragePool": _global_pool,
}
REWRITTEN_OPS = frozenset(_REWRITES)
