"""Functions on images, whose axes are the batch, the channels and then the spatial ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from symshape.dsl.arguments import as_choice, as_flag, as_int, listed
from symshape.dsl.calls import fail, function, node
from symshape.dsl.operands import floating, lift, optional
from symshape.dsl.value import Operand, Value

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
    value = floating(x)
    return node(
        "Conv",
        value,
        lift(weight, value.dtype),
        optional(bias, value.dtype),
        dilations=_per_axis(value, dilation, "dilation"),
        group=as_int(groups, "groups"),
        **_steps(value, stride, padding),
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
