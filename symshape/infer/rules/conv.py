"""Convolutions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.rules.create import sizes_in
from symshape.infer.rules.operands import require_dims
from symshape.ir.types import TensorType
from symshape.ir.windows import WindowAxis, transposed_window_axes, window_axes
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim

_CHANNELS = "the input must have the channels that the weights take"


def checked_axes(
    context: RuleContext,
    sizes: Sequence[Dim],
    kernel: Sequence[Dim],
    attrs: Mapping[str, Any],
    geometry: Callable[..., list[WindowAxis]] = window_axes,
) -> list[WindowAxis]:
    try:
        axes = geometry(sizes, kernel, attrs)
    except ValueError as error:
        context.fail(str(error))
    for taps in kernel:
        context.require(d.ge(taps, 1), "the kernel must not be empty", taps)
    return axes


def uncropped_sizes(
    context: RuleContext, x: TensorType, kernel: Sequence[Dim], attrs: Mapping[str, Any]
) -> list[Dim]:
    """The spatial sizes that a transposed window gives."""
    axes = checked_axes(context, x.dims[2:], kernel, attrs, transposed_window_axes)
    for index, axis in enumerate(axes, start=2):
        context.require(d.ge(axis.output, 0), "the pads must not exceed the result", (x, index))
    return [axis.output for axis in axes]


def _kernel(context: RuleContext, w: TensorType, attrs: Mapping[str, Any]) -> Sequence[Dim]:
    context.ranked(w, "the weights", 3, 64)
    if attrs["group"] < 1:
        context.fail("group must be at least 1")
    context.require(
        d.eq(d.mod(w.dims[0], attrs["group"]), 0), "the groups must be of equal size", (w, 0)
    )
    if stated := attrs["kernel_shape"]:
        require_dims(
            context, w, "the weights", None, None, *stated, reason="kernel_shape must fit them"
        )
    return stated or w.dims[2:]


@rule("Conv")
def conv(
    context: RuleContext, x: TensorType, w: TensorType, bias: TensorType | None = None, **attrs: Any
) -> tuple[Dim | None, ...]:
    kernel, filters = _kernel(context, w, attrs), w.dims[0]
    require_dims(context, bias, "the bias", filters)
    if x.shape is None:
        return (None, filters, *(None for _ in kernel))
    batch, _, *sizes = context.ranked(x, "the input", w.rank)
    context.same((x, 1), d.mul(w.dims[1], attrs["group"]), _CHANNELS)
    axes = checked_axes(context, sizes, kernel, attrs)
    if not attrs.get("auto_pad", "").startswith("SAME"):
        for index, axis in enumerate(axes, start=2):
            padded = d.total([axis.size, axis.before, axis.after])
            context.require(
                d.ge(padded, axis.extent), "the kernel must fit the padded input", (x, index)
            )
    return (batch, filters, *(axis.output for axis in axes))


@rule("ConvTranspose")
def conv_transpose(
    context: RuleContext, x: TensorType, w: TensorType, bias: TensorType | None = None, **attrs: Any
) -> Results:
    kernel = _kernel(context, w, attrs)
    filters = d.mul(w.dims[1], attrs["group"])
    require_dims(context, bias, "the bias", filters)
    if x.shape is None:
        return (None, filters, *(None for _ in kernel))
    context.ranked(x, "the input", w.rank)
    context.same((x, 1), (w, 0), _CHANNELS)
    return (x.dims[0], filters, *uncropped_sizes(context, x, kernel, attrs))


@rule("DeformConv")
def deform_conv(
    context: RuleContext,
    x: TensorType,
    w: TensorType,
    offset: TensorType,
    bias: TensorType | None = None,
    mask: TensorType | None = None,
    *,
    offset_group: int,
    **attrs: Any,
) -> Results:
    batch, filters, *sizes = conv(context, x, w, bias, **attrs)
    if offset_group < 1:
        context.fail("offset_group must be at least 1")
    channels = d.mul(w.dims[1], attrs["group"])
    context.require(d.eq(d.mod(channels, offset_group), 0), "offset_group must divide the channels")
    taps = d.prod([offset_group, *w.dims[2:]])
    require_dims(context, offset, "the offsets", batch, d.mul(taps, len(sizes)), *sizes)
    require_dims(context, mask, "the mask", batch, taps, *sizes)
    return (batch, filters, *sizes)


@rule("Col2Im")
def col2im(
    context: RuleContext,
    x: TensorType,
    image_shape: TensorType,
    block_shape: TensorType,
    **attrs: Any,
) -> Results:
    batch, rows, _ = context.ranked(x, "the input", 3)
    image, block = context.elements(image_shape), context.elements(block_shape)
    if None in block:
        return (batch, context.fresh(rows), *sizes_in(context, image_shape))
    axes = checked_axes(context, [0 if size is None else size for size in image], block, attrs)
    taps = d.prod(block)
    context.require(d.eq(d.mod(rows, taps), 0), "the rows must hold whole blocks", (x, 1), taps)
    if None not in image:
        for axis in axes:
            context.require(d.ge(axis.output, 1), "a block must fit the padded image", axis.size)
        blocks = d.prod(axis.output for axis in axes)
        context.same((x, 2), blocks, "there must be a column for each block of the image")
    return (batch, d.floordiv(rows, taps), *sizes_in(context, image_shape))
