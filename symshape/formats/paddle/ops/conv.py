"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from symshape.formats.paddle.step import Operand, Step, translates
from symshape.ir.graph import Value

_MOST_BINS = 1024  # on one axis of an adaptive pool, where each takes a few nodes


def _pads(paddings: Sequence[int], algorithm: str, count: int) -> list[int]:
    """Paddle lists one number or two for each axis; ONNX all the starts, then all the ends."""
    if algorithm != "EXPLICIT":
        return [0] * 2 * count
    return [*paddings] * 2 if len(paddings) == count else [*paddings[::2], *paddings[1::2]]


@translates("conv2d conv3d depthwise_conv2d")
def conv(
    w: Step,
    x: Value,
    weight: Value,
    *,
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    dilations: Sequence[int],
    groups: int,
    data_format: str,
) -> Value:
    window: dict[str, Any] = {"auto_pad": "SAME_UPPER"}  # Paddle then ignores the dilations
    if padding_algorithm != "SAME":
        window = {"pads": _pads(paddings, padding_algorithm, len(strides)), "dilations": dilations}
    return w.channels_first(
        x, data_format, lambda x: w.Conv(x, weight, strides=strides, group=groups, **window)
    )


@translates("conv2d_transpose conv3d_transpose depthwise_conv2d_transpose")
def conv_transpose(
    w: Step,
    x: Value,
    weight: Value,
    sizes: Operand | None = None,
    *,
    strides: Sequence[int],
    paddings: Sequence[int],
    output_padding: Sequence[int],
    output_size: Sequence[int] = (),
    padding_algorithm: str,
    dilations: Sequence[int],
    groups: int,
    data_format: str,
) -> Value:
    count, wanted = len(strides), w.vector(sizes or output_size)
    window = {"strides": strides, "dilations": dilations, "group": groups}
    pads = _pads(paddings, padding_algorithm, count)

    def work(x: Value) -> Value:
        if padding_algorithm == "SAME":
            if w.length(wanted) or any(output_padding):
                w.refuse("an output size or padding with the padding 'SAME'")
            return _same_transposed(w, x, weight, strides, groups)
        if not w.length(wanted):
            return w.ConvTranspose(
                x, weight, **window, pads=pads, output_padding=output_padding or None
            )
        most = [stride - 1 for stride in strides]  # an output size picks among these paddings
        full = w.ConvTranspose(x, weight, **window, pads=pads, output_padding=most)
        return w.Slice(full, [0] * count, wanted, list(range(2, 2 + count)))

    return w.channels_first(x, data_format, work)


def _same_transposed(
    w: Step, x: Value, weight: Value, strides: Sequence[int], groups: int
) -> Value:
    """Paddle cuts off the padding that an ordinary convolution of `x` would add."""
    full, steps = w.ConvTranspose(x, weight, strides=strides, group=groups), w.vector(strides)
    last_window = w.Add(w.Mod(w.Sub(w.Shape(x, start=2), 1), steps), 1)
    total = w.Max(w.Sub(w.Shape(weight, start=2), last_window), 0)
    before = w.Div(total, 2)
    ends = w.Sub(w.Shape(full, start=2), w.Sub(total, before))
    return w.Slice(full, before, ends, list(range(2, len(x.dims))))


@translates("pool2d pool3d max_pool2d_with_index max_pool3d_with_index")
def pool(
    w: Step,
    x: Value,
    kernel: Operand | None = None,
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
        pads, count = _pads(paddings, padding_algorithm, len(sizes)), len(sizes)
        uneven = padding_algorithm == "SAME" or pads[:count] != pads[count:]
        if uneven and kind == "Average" and not exclusive:
            w.refuse("an average that counts uneven padding")
        if padding_algorithm == "SAME" and max(sizes) > 1:
            if ceil_mode or any(size < s for size, s in zip(sizes, strides, strict=True)):
                w.refuse("the padding 'SAME' with `ceil_mode`, or with gaps between windows,")
            return w.results(1, f"{kind}Pool", x, **attrs, auto_pad="SAME_UPPER")[0]
        reach = [pad + (s - 1) * ceil_mode for pad, s in zip(pads[count:], strides, strict=True)]
        if all(pad < size for pad, size in zip(pads[:count] + reach, sizes * 2, strict=True)):
            return w.results(1, f"{kind}Pool", x, **attrs, pads=pads, ceil_mode=int(ceil_mode))[0]
        # Unlike ONNX, Paddle keeps a window that lies wholly in the padding.
        if kind == "Average":
            w.refuse("an average over a window that may hold nothing but padding")
        padded = w.Pad(x, [0, 0, *pads[:count], 0, 0, *reach], float(np.finfo(x.dtype).min))
        return w.MaxPool(padded, **attrs)

    return w.channels_first(x, data_format, work)


def _adaptive(w: Step, x: Value, kind: str, counts: Sequence[int]) -> Value:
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
