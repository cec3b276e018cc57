"""Pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from symshape.formats.paddle.op_writer import OpInput, OpWriter, translates
from symshape.formats.paddle.ops.conv import onnx_pads
from symshape.ir.graph import Value
from symshape.symbolic import dims as d

_MOST_BINS = 1024  # on one axis of an adaptive pool, where each takes a few nodes


@translates("pool2d pool3d max_pool2d_with_index max_pool3d_with_index")
def pool(
    w: OpWriter,
    x: Value,
    kernel: OpInput | None = None,
    *,
    kernel_size: Sequence[int] = (),
    strides: Sequence[int],
    paddings: Sequence[int],
    global_pooling: bool,
    adaptive: bool,
    ceil_mode: bool = False,
    exclusive: bool = True,
    data_format: str = "NCHW",
    pooling_type: str = "max",
    padding_algorithm: str = "EXPLICIT",
) -> Value:
    sizes = list(kernel_size) if kernel is None else w.integers(kernel, "a window")
    kind = {"max": "Max", "avg": "Average"}[pooling_type]
    attrs: dict[str, Any] = {"kernel_shape": sizes, "strides": strides}
    if kind == "Average":
        attrs["count_include_pad"] = int(not exclusive)

    def work(x: Value) -> Value:
        if global_pooling or (adaptive and set(sizes) == {1}):
            return w.results(1, f"Global{kind}Pool", x)[0]
        if adaptive:
            return _adaptive(w, x, kind, sizes)
        pads, count = onnx_pads(paddings, padding_algorithm, len(sizes)), len(sizes)
        uneven = padding_algorithm == "SAME" or pads[:count] != pads[count:]
        if uneven and kind == "Average" and not exclusive:
            w.refuse("an average that counts uneven padding")
        if padding_algorithm == "SAME" and max(sizes) > 1:
            if ceil_mode or any(size < s for size, s in zip(sizes, strides, strict=True)):
                w.refuse("the padding 'SAME' with `ceil_mode`, or with gaps between windows,")
            return w.results(1, f"{kind}Pool", x, **attrs, auto_pad="SAME_UPPER")[0]
        reach = [pad + (s - 1) * ceil_mode for pad, s in zip(pads[count:], strides, strict=True)]
        if all(pad < size for pad, size in zip(pads[:count] + reach, sizes * 2, strict=True)):
            return _windows(w, x, kind, pads, ceil_mode, attrs)
        # Unlike ONNX, Paddle keeps a window that lies wholly in the padding.
        if kind == "Average":
            w.refuse("an average over a window that may hold nothing but padding")
        padded = w.Pad(x, [0, 0, *pads[:count], 0, 0, *reach], float(np.finfo(x.dtype).min))
        return _windows(w, padded, kind, [0] * 2 * count, False, attrs)

    return w.channels_first(x, data_format, work)


def _windows(
    w: OpWriter, x: Value, kind: str, pads: Sequence[int], ceil_mode: bool, attrs: dict[str, Any]
) -> Value:
    """Paddle counts windows with a division that rounds toward 0, where ONNX's rounds down.

    So an axis that is a little too short for a window still has one. `ceil_mode` gives that
    window, and the others that it adds are cut off.
    """
    op, strides, axes = f"{kind}Pool", attrs["strides"], list(range(2, len(x.dims)))
    before, after = pads[: len(axes)], pads[len(axes) :]
    reach = [pad + (stride - 1) * ceil_mode for pad, stride in zip(after, strides, strict=True)]
    least = [k - a - b for k, a, b in zip(attrs["kernel_shape"], before, reach, strict=True)]
    fits = d.all_of(
        d.ge(dim, size)
        for dim, size, stride in zip(x.dims[2:], least, strides, strict=True)
        if size > 1 and stride > 1
    )
    counts_padding = attrs.get("count_include_pad") and any(pads)
    if w.facts.proves(fits) or (ceil_mode and counts_padding):
        w.rely_on(fits, "an average that counts padding needs a whole window, with `ceil_mode`")
        return w.results(1, op, x, **attrs, pads=pads, ceil_mode=int(ceil_mode))[0]
    if kind == "Average":
        attrs = attrs | {"count_include_pad": int(bool(counts_padding))}
    (enough,) = w.results(1, op, x, **attrs, pads=[*before, *reach], ceil_mode=1)
    spans = w.Max(w.Add(w.Sub(w.Shape(x, start=2), least), strides), 0)
    return w.Slice(enough, [0] * len(axes), w.Max(w.Div(spans, strides), 1), axes)


def _adaptive(w: OpWriter, x: Value, kind: str, counts: Sequence[int]) -> Value:
    """Bin `i` of `n` spans from `floor(i*size/n)` to `ceil((i + 1)*size/n)`."""
    pairs = list(zip(x.dims[2:], counts, strict=True))
    if all(isinstance(size, int) and size % count == 0 for size, count in pairs):
        kernel = [size // count for size, count in pairs]
        return w.results(1, f"{kind}Pool", x, kernel_shape=kernel, strides=kernel)[0]
    if max(counts) > _MOST_BINS:
        w.refuse(f"an adaptive pool to more than {_MOST_BINS} bins on an axis")
    op = "ReduceMax" if kind == "Max" else "ReduceMean"
    for axis, count in enumerate(counts, start=2):
        size, bins = w.size(x, axis), list[Value]()
        for index in range(count):
            start = w.Div(w.Mul(size, index), count)
            end = w.Div(w.Add(w.Mul(size, index + 1), count - 1), count)
            bins += w.results(1, op, w.Slice(x, start, end, [axis]), [axis])
        x = w.Concat(*bins, axis=axis)
    return x
