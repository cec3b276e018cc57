"""Functions on images, whose axes are the batch, the channels and then the spatial ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from symshape.dsl.arguments import ShapeLike, as_choice, as_flag, as_int, as_shape, listed
from symshape.dsl.calls import fail, function, node, require, writer
from symshape.dsl.operands import floating, lift, optional
from symshape.dsl.value import Operand, Value
from symshape.symbolic import dims as d

PerAxis: TypeAlias = int | Sequence[int]


def _per_axis(x: Value, numbers: PerAxis, what: str) -> list[int]:
    given, count = [as_int(number, what) for number in listed(numbers)], x.ndim - 2
    if count < 1:
        fail(f"the operand must have rank at least 3, not {x.ndim}")
    if len(given) not in (1, count):
        fail(f"{what} must be one number, or one for each of {count} spatial axes")
    return given * count if len(given) == 1 else given


def _steps(x: Value, stride: PerAxis, padding: PerAxis) -> dict[str, Any]:
    return {"strides": _per_axis(x, stride, "stride"), "pads": _per_axis(x, padding, "padding") * 2}


def _convolution(
    op: str,
    value: Value,
    weight: Operand,
    bias: Operand | None,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    groups: int,
    **attrs: Any,
) -> Value:
    return node(
        op,
        value,
        lift(weight, value.dtype),
        optional(bias, value.dtype),
        dilations=_per_axis(value, dilation, "dilation"),
        group=as_int(groups, "groups"),
        **attrs,
        **_steps(value, stride, padding),
    )


@function
def conv(
    x: Operand,
    weight: Operand,
    /,
    bias: Operand | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Value:
    """Cross-correlation with a weight of shape `(filters, channels // groups, *kernel)`."""
    return _convolution("Conv", floating(x), weight, bias, stride, padding, dilation, groups)


@function
def conv_transpose(
    x: Operand,
    weight: Operand,
    /,
    bias: Operand | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output_padding: PerAxis = 0,
) -> Value:
    """The transpose of `conv`, with a weight of shape `(channels, filters // groups, *kernel)`."""
    value = floating(x)
    extra = _per_axis(value, output_padding, "output_padding")
    return _convolution(
        "ConvTranspose",
        value,
        weight,
        bias,
        stride,
        padding,
        dilation,
        groups,
        output_padding=extra,
    )


@function
def resize(
    x: Operand, /, shape: ShapeLike, method: str = "linear", antialias: bool = True
) -> Value:
    """The last axes resampled to `shape`: "nearest", "linear" or "cubic", as in `jax.image`."""
    as_choice(method, "the method", "nearest", "linear", "cubic")
    value, sizes = lift(x) if method == "nearest" else floating(x), as_shape(shape)
    antialias, facts = as_flag(antialias, "antialias"), writer().facts
    if len(sizes) > value.ndim:
        fail(f"there are {len(sizes)} sizes for rank {value.ndim}")
    before = value._shape
    after = {a: n for a, n in enumerate(sizes, value.ndim - len(sizes)) if n != before[a]}
    for axis, size in after.items():
        require(d.ge(size, 0), "a size must not be negative", size)
        fillable = d.any_of([d.ge(before[axis], 1), d.eq(size, 0)])
        require(fillable, "an empty axis cannot grow", before[axis], size)
    if method == "nearest" or not after:
        for axis, size in after.items():  # in integers, since floats would misplace some ties
            centres = node("Range", lift(1), d.mul(size, 2), 2) * before[axis]
            sources = node("Div", centres, d.maximum(d.mul(size, 2), 1))
            value = node("Gather", value, sources, axis=axis)
        return value
    smooths = antialias and not all(facts.proves(d.ge(n, before[a])) for a, n in after.items())
    return node(
        "Resize",
        value,
        None,
        None,
        list(after.values()),
        axes=list(after),
        mode=method,
        antialias=int(smooths),
        cubic_coeff_a=-0.5,
        exclude_outside=int(smooths or method == "cubic"),
    )


def _pool(op: str, x: Value, kernel: PerAxis, stride: PerAxis | None, padding: PerAxis) -> Value:
    steps = _steps(x, kernel if stride is None else stride, padding)
    return node(op, x, kernel_shape=_per_axis(x, kernel, "kernel"), **steps)


@function
def max_pool(
    x: Operand, /, kernel: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0
) -> Value:
    """The greatest element of each window. The stride is the kernel's size unless given."""
    return _pool("MaxPool", lift(x), kernel, stride, padding)


@function
def avg_pool(
    x: Operand, /, kernel: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0
) -> Value:
    """The mean of each window, not counting the padding."""
    return _pool("AveragePool", floating(x), kernel, stride, padding)


@function
def grid_sample(
    x: Operand,
    grid: Operand,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Value:
    """Sample an image or a volume at points from -1 to 1, each listed last axis first."""
    value = lift(x)
    if value.ndim not in (4, 5):
        fail(f"the operand must have rank 4 or 5, not {value.ndim}")
    nearest = as_choice(mode, "the mode", "bilinear", "nearest") == "nearest"
    return node(
        "GridSample",
        value,
        lift(grid),
        mode="nearest" if nearest else "linear",
        padding_mode=as_choice(padding_mode, "padding_mode", "zeros", "border", "reflection"),
        align_corners=int(as_flag(align_corners, "align_corners")),
    )
