"""The normalisations."""

from __future__ import annotations

from symshape.formats.paddle.op_writer import OpWriter, is_channels_last, translates
from symshape.ir.graph import Value


def _weight(w: OpWriter, given: Value | None, default: int, x: Value, shape: Value) -> Value:
    if given is None:
        return w.Expand(w.number(default, x.dtype), shape)
    return w.cast(given, x.dtype)


def _precision(x: Value) -> str:
    return "float64" if x.dtype == "float64" else "float32"


@translates("group_norm")
def group_norm(
    w: OpWriter,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    *,
    epsilon: float,
    groups: int,
    data_format: str,
) -> tuple[Value, ...]:
    return w.results(
        w.wanted,
        "GroupNormalization",
        x,
        *(weight and w.cast(weight, x.dtype) for weight in (scale, bias)),
        num_groups=groups,
        epsilon=epsilon,
        stash_type=_precision(x),
        channels_last=int(is_channels_last(data_format)),
    )


@translates("layer_norm")
def layer_norm(
    w: OpWriter,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    *,
    epsilon: float,
    begin_norm_axis: int,
) -> Value:
    axis = w.axis(begin_norm_axis, x)
    shape = w.vector([w.size(x, index) for index in range(axis, len(x.dims))])
    weights = [_weight(w, scale, 1, x, shape), *([w.cast(bias, x.dtype)] if bias else [])]
    if axis < len(x.dims) - 1:  # Paddle keeps them flat
        weights = [w.Reshape(weight, shape, allowzero=1) for weight in weights]
    return w.LayerNormalization(x, *weights, axis=axis, epsilon=epsilon, stash_type=_precision(x))


@translates("instance_norm")
def instance_norm(
    w: OpWriter, x: Value, scale: Value | None, bias: Value | None, *, epsilon: float
) -> Value:
    weights = _weight(w, scale, 1, x, w.size(x, 1)), _weight(w, bias, 0, x, w.size(x, 1))
    return w.InstanceNormalization(x, *weights, epsilon=epsilon)


@translates("batch_norm")
def batch_norm(
    w: OpWriter,
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value | None,
    bias: Value | None,
    *,
    epsilon: float,
    data_format: str,
    is_test: bool,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> Value:
    if not use_global_stats and (trainable_statistics or not is_test):
        w.refuse("normalising by the statistics of the batch, as without `eval()`,")
    channels = w.size(mean, 0)
    weights = _weight(w, scale, 1, mean, channels), _weight(w, bias, 0, mean, channels)
    return w.channels_first(
        x, data_format, lambda x: w.BatchNormalization(x, *weights, mean, variance, epsilon=epsilon)
    )
