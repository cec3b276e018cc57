"""Activations, softmax and the normalisations."""

from __future__ import annotations

from symshape.dsl.arguments import as_axis, as_flag, as_int
from symshape.dsl.calls import function, node
from symshape.dsl.functions.create import ones
from symshape.dsl.operands import floating, lift, optional
from symshape.dsl.value import Operand, Value


@function
def relu(x: Operand, /) -> Value:
    """`maximum(x, 0)`."""
    return node("Relu", lift(x))


@function
def sigmoid(x: Operand, /) -> Value:
    """`1 / (1 + exp(-x))`."""
    return node("Sigmoid", floating(x))


@function
def silu(x: Operand, /) -> Value:
    """`x * sigmoid(x)`."""
    value = floating(x)
    return value * sigmoid(value)


@function
def softplus(x: Operand, /) -> Value:
    """`log(1 + exp(x))`, without overflow."""
    return node("Softplus", floating(x))


@function
def gelu(x: Operand, /, approximate: str = "none") -> Value:
    """The Gaussian error linear unit: exact, or with `approximate="tanh"`."""
    return node("Gelu", floating(x), approximate=approximate)


@function
def swiglu(x: Operand, y: Operand | None = None) -> Value:
    """`silu(x) * y`, for shapes that are equal unless empty; or of the halves of the last axis."""
    return node("Swiglu", lift(x), *([] if y is None else [lift(y)]))


@function
def softmax(x: Operand, /, axis: int = -1) -> Value:
    """`exp(x)`, scaled to sum to 1 along an axis."""
    value = floating(x)
    return node("Softmax", value, axis=as_axis(axis, value.ndim))


@function
def log_softmax(x: Operand, /, axis: int = -1) -> Value:
    """`log(softmax(x))`, without underflow."""
    value = floating(x)
    return node("LogSoftmax", value, axis=as_axis(axis, value.ndim))


def _precision(x: Value) -> str:
    return "float64" if x.dtype == "float64" else "float32"


def _normalized(
    op: str, x: Value, scale: Operand | None, *bias: Value, axis: int, epsilon: float
) -> Value:
    axis = as_axis(axis, x.ndim)
    weight = ones(x._shape[axis:], x.dtype) if scale is None else lift(scale, x.dtype)
    return node(op, x, weight, *bias, axis=axis, epsilon=epsilon, stash_type=_precision(x))


@function
def layer_norm(
    x: Operand,
    /,
    scale: Operand | None = None,
    bias: Operand | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Value:
    """Mean 0 and variance 1 over the axes from `axis` on, then `* scale + bias`."""
    value = floating(x)
    shift = [] if bias is None else [lift(bias, value.dtype)]
    return _normalized("LayerNormalization", value, scale, *shift, axis=axis, epsilon=epsilon)


@function
def rms_norm(
    x: Operand, /, scale: Operand | None = None, axis: int = -1, epsilon: float = 1e-5
) -> Value:
    """Divided by the root mean square over the axes from `axis` on, then `* scale`."""
    return _normalized("RMSNormalization", floating(x), scale, axis=axis, epsilon=epsilon)


@function
def group_norm(
    x: Operand,
    groups: int,
    scale: Operand | None = None,
    bias: Operand | None = None,
    epsilon: float = 1e-5,
    channels_last: bool = False,
) -> Value:
    """Mean 0 and variance 1 in each sample's groups of channels, then `* scale + bias`."""
    value = lift(x)
    return node(
        "GroupNormalization",
        value,
        optional(scale, value.dtype),
        optional(bias, value.dtype),
        num_groups=as_int(groups, "groups"),
        epsilon=epsilon,
        stash_type=_precision(value),
        channels_last=int(as_flag(channels_last, "channels_last")),
    )
