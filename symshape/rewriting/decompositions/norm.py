"""Softmax and the normalisations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from symshape.ir.graph import Node, Value
from symshape.rewriting.decompositions.registry import composite
from symshape.rewriting.formulas import (
    W,
    centred,
    log_total_exp,
    mean,
    peak,
    rounds_once,
    total,
    widened,
)
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


def _axes(x: Value, axis: int, trailing: int = 1) -> range:
    first = axis % len(x.dims)
    return range(first, len(x.dims) if trailing else first + 1)


@composite("Softmax LogSoftmax")
def softmax(w: W, node: Node, x: Value, *, axis: int, trailing: int) -> Value:
    axes, wide = _axes(x, axis, trailing), widened(w, x)
    shifted = w.Sub(wide, peak(w, wide, axes))
    if node.op == "Softmax":
        weights = w.Exp(shifted)
        return w.cast(w.Mul(weights, w.Reciprocal(total(w, weights, axes))), x.dtype)
    return w.cast(w.Sub(shifted, log_total_exp(w, shifted, axes)), x.dtype)


def _moments(w: W, x: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """The deviations from the mean, the mean and the variance."""
    deviation, centre = centred(w, widened(w, x), axes)
    return deviation, centre, mean(w, w.Mul(deviation, deviation), axes)


def _inverse_root(w: W, variance: Value, epsilon: float) -> Value:
    return w.Reciprocal(w.Sqrt(w.Add(variance, epsilon)))


def _affine(
    w: W, x: Value, scale: Value | None, bias: Value | None, shape: Sequence[Dim] | None = None
) -> Value:
    for combine, weight in ((w.Mul, scale), (w.Add, bias)):
        if weight is not None:
            x = combine(x, w.cast(w.reshape(weight, shape or weight.dims), x.dtype))
    return x


@composite("LayerNormalization")
def layer_norm(
    w: W,
    node: Node,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: str,
) -> list[Value]:
    deviation, centre, variance = _moments(w, x, _axes(x, axis))
    inverse = _inverse_root(w, variance, epsilon)
    result = _affine(w, w.Mul(deviation, inverse), scale, bias)
    found = zip((result, centre, inverse), node.outputs, strict=False)
    return [w.cast(value, wanted.dtype) for value, wanted in found]


def root_normalized(w: W, x: Value, scale: Value, axis: int, epsilon: float) -> tuple[Value, Value]:
    """`x` over its root mean square and scaled, and the inverse of that root. Neither is narrow."""
    wide = widened(w, x)
    inverse = _inverse_root(w, mean(w, w.Mul(wide, wide), _axes(x, axis)), epsilon)
    return _affine(w, w.Mul(wide, inverse), scale, None), inverse


@composite("RMSNormalization")
def rms_norm(
    w: W, node: Node, x: Value, scale: Value, *, axis: int, epsilon: float, **_: Any
) -> Value:
    return w.cast(root_normalized(w, x, scale, axis, epsilon)[0], scale.dtype)


def _per_channel(x: Value) -> tuple[Dim, ...]:
    return (x.dims[1], *[1] * (len(x.dims) - 2))


@composite("InstanceNormalization")
def instance_norm(
    w: W, node: Node, x: Value, scale: Value, bias: Value, *, epsilon: float
) -> Value:
    deviation, _, variance = _moments(w, x, range(2, len(x.dims)))
    standard = w.Mul(deviation, _inverse_root(w, variance, epsilon))
    return w.cast(_affine(w, standard, scale, bias, _per_channel(x)), x.dtype)


@composite("GroupNormalization")
def group_norm(
    w: W,
    node: Node,
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    *,
    num_groups: int,
    epsilon: float,
    channels_last: int,
    **_: Any,
) -> list[Value]:
    batch, *rest = x.dims
    members = d.floordiv(rest.pop(-1 if channels_last else 0), num_groups)
    shape: tuple[d.Dim, ...]
    if channels_last:
        shape, axes = (batch, d.prod(rest), num_groups, members), (1, 3)
    else:
        shape, axes = (batch, num_groups, members, d.prod(rest)), (2, 3)
    deviation, centre, variance = _moments(w, w.reshape(x, shape), axes)
    standard = w.Mul(deviation, _inverse_root(w, variance, epsilon))
    channels = (num_groups, members) if channels_last else (num_groups, members, 1)
    result = w.reshape(w.cast(_affine(w, standard, scale, bias, channels), x.dtype), x.dims)
    saved = []
    for statistic in (centre, variance)[: len(node.outputs) - 1]:
        filled = w.Sizes(values=[d.ge(x.tensor.size, 1)], shape=(), dtype="bool")
        saved.append(w.reshape(w.cast(w.Where(filled, statistic, 0), x.dtype), (batch, num_groups)))
    return [result, *saved]


@composite("BatchNormalization")
def batch_norm(
    w: W, node: Node, x: Value, *weights: Value, epsilon: float, training_mode: int, **_: Any
) -> Value | None:
    if training_mode or len(node.outputs) > 1 or len(x.dims) < 2:
        return None
    wide = widened(w, x)
    scale, bias, centre, variance = (w.cast(weight, wide.dtype) for weight in weights)
    deviation = w.Sub(wide, w.reshape(centre, _per_channel(x)))
    factor = w.Mul(scale, _inverse_root(w, variance, epsilon))
    return w.cast(_affine(w, deviation, factor, bias, _per_channel(x)), x.dtype)


@composite("LpNormalization")
@rounds_once
def lp_norm(w: W, node: Node, x: Value, *, axis: int, p: int) -> Value:
    norm = (w.ReduceL1 if p == 1 else w.ReduceL2)(x, [axis])
    vanishes = w.Equal(norm, 0)
    return w.Where(vanishes, 0, w.Div(x, w.Where(vanishes, 1, norm)))


@composite("MeanVarianceNormalization")
def mean_variance_norm(w: W, node: Node, x: Value, *, axes: Sequence[int], epsilon: float) -> Value:
    deviation, _, variance = _moments(w, x, axes)
    return w.cast(w.Div(deviation, w.Add(w.Sqrt(variance), epsilon)), x.dtype)
