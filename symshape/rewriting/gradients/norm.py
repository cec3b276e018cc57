"""Gradients of softmax and the normalisations, in fewer passes than their composites would take."""

from __future__ import annotations

from typing import Any

from symshape.ir.graph import Value
from symshape.rewriting.formulas import centred, mean, total, widened
from symshape.rewriting.gradients.registry import Gradients, Step, along, gradient
from symshape.symbolic import dims as d


@gradient("Softmax LogSoftmax")
def softmax(s: Step, g: Value, x: Value, *, axis: int, trailing: int) -> Gradients:
    axes = range(len(x.dims))[axis:][: None if trailing else 1]
    if s.node.op == "Softmax":
        return s.Mul(s.y, s.Sub(g, total(s, s.Mul(g, s.y), axes)))
    return s.Sub(g, s.Mul(s.Exp(s.y), total(s, g, axes)))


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
    axes, g, x = range(len(x.dims))[axis:], widened(s, g), widened(s, x)
    deviation = centred(s, x, axes)[0]
    inverse = s.Reciprocal(s.Sqrt(s.Add(mean(s, s.Mul(deviation, deviation), axes), epsilon)))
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
    """Five sums over the pixels of each channel, then one pass that writes the gradient of `x`.

    The deviation from the mean is spelt in four ways, so that each of its readers works it out
    afresh: as a common subexpression it would be stored, and read back each time.
    """
    s.only_first_result()
    batch, *spatial = x.dims
    channels, count = spatial.pop(-1 if channels_last else 0), d.prod(spatial)
    groups = (channels, 1) if num_groups is None else (num_groups, d.floordiv(channels, num_groups))
    pixels = 1 if channels_last else 2
    shape = (batch, count, channels) if channels_last else (batch, channels, count)
    g, x = (s.reshape(widened(s, value), shape) for value in (g, x))

    def summed(terms: Value) -> Value:
        return total(s, terms, [pixels])

    def group_mean(sums: Value) -> Value:
        """For each channel, the mean of the terms that its whole group has summed."""
        grouped = s.reshape(sums, (batch, *groups))
        shared = s.reshape(s.spread(total(s, grouped, [2]), grouped.dims), sums.dims)
        return s.Div(shared, d.mul(groups[1], count))

    centre = group_mean(summed(x))
    excess = group_mean(summed(s.Add(s.Neg(x), centre)))  # what rounding added to the mean
    deviation = s.Add(s.Sub(x, centre), excess)
    variance = group_mean(summed(s.Mul(deviation, deviation)))
    inverse = factor = s.Reciprocal(s.Sqrt(s.Add(variance, epsilon)))
    if scale is not None:
        factor = s.Mul(inverse, s.reshape(widened(s, scale), along(3, 3 - pixels, channels)))
    shifts = summed(g)
    # Without pixels `inverse` is nan, so the scale's gradient is too, as in Paddle and torch.
    scales = s.Mul(summed(s.Mul(g, s.Sub(s.Sub(centre, x), excess))), s.Neg(inverse))
    slope = s.Mul(group_mean(s.Mul(scales, factor)), inverse)
    sloped = s.Mul(s.Add(s.Add(x, s.Neg(centre)), excess), slope)
    common = s.Add(sloped, group_mean(s.Mul(shifts, factor)))
    return s.Sub(s.Mul(g, factor), common), total(s, scales, [0]), total(s, shifts, [0])
