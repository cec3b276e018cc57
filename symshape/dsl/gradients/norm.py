"""Gradients of softmax and the normalisations, in fewer passes than their composites would take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from symshape.dsl.gradients.registry import Gradients, Step, gradient
from symshape.infer.composites.reduce import mean, total, widened
from symshape.ir import dims as d
from symshape.ir.graph import Value


@gradient("Softmax LogSoftmax")
def softmax(s: Step, g: Value, x: Value, *, axis: int, trailing: int) -> Gradients:
    axes = range(len(x.dims))[axis:][: None if trailing else 1]
    if s.node.op == "Softmax":
        return s.Mul(s.y, s.Sub(g, total(s, s.Mul(g, s.y), axes)))
    return s.Sub(g, s.Mul(s.Exp(s.y), total(s, g, axes)))


def _centred(s: Step, x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value]:
    """The deviations from the mean, and the inverse of the standard deviation."""
    deviation = s.Sub(x, mean(s, x, axes))
    variance = mean(s, s.Mul(deviation, deviation), axes)
    return deviation, s.Reciprocal(s.Sqrt(s.Add(variance, epsilon)))


@gradient("LayerNormalization")
def layer_norm(
    s: Step,
    g: Value,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    **_: Any,
) -> Gradients:
    s.only_first_result()
    axes, g = range(len(x.dims))[axis:], widened(s, g)
    deviation, inverse = _centred(s, widened(s, x), axes, epsilon)
    standard, scaled = s.Mul(deviation, inverse), s.Mul(g, widened(s, scale))
    common = s.Add(mean(s, scaled, axes), s.Mul(standard, mean(s, s.Mul(scaled, standard), axes)))
    return (
        s.Mul(s.Sub(scaled, common), inverse),
        s.sum_to(s.Mul(g, standard), scale.dims),
        bias and s.sum_to(g, bias.dims),
    )


@gradient("GroupNormalization InstanceNormalization")
def group_norm(
    s: Step,
    g: Value,
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float,
    num_groups: int | None = None,
    channels_last: int = 0,
    **_: Any,
) -> Gradients:
    """Two sums over the pixels of each channel give all the sums that the three gradients need."""
    s.only_first_result()
    batch, *spatial = x.dims
    channels = spatial.pop(-1 if channels_last else 0)
    groups = (channels, 1) if num_groups is None else (num_groups, d.floordiv(channels, num_groups))
    pixels, members = (1, 3) if channels_last else (3, 2)
    shape = [batch, *groups]
    shape.insert(pixels, d.prod(spatial))
    g, grouped = (s.reshape(widened(s, value), shape) for value in (g, x))
    deviation, inverse = _centred(s, grouped, sorted((pixels, members)), epsilon)
    shifts = total(s, g, [pixels])
    # Without pixels `inverse` is nan, so the scale's gradient is too, as in Paddle and torch.
    scales = s.Mul(total(s, s.Mul(g, deviation), [pixels]), inverse)
    factor = inverse
    if scale is not None:
        weight = s.reshape(widened(s, scale), groups if channels_last else (*groups, 1))
        factor = s.Mul(inverse, weight)

    def averaged(sums: Value) -> Value:
        return s.Div(total(s, s.Mul(sums, factor), [members]), d.mul(shape[members], shape[pixels]))

    common = s.Add(s.Mul(deviation, s.Mul(averaged(scales), inverse)), averaged(shifts))
    return s.Sub(s.Mul(g, factor), common), total(s, scales, [0]), total(s, shifts, [0])
