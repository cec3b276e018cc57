"""Kernels for the fused float ops that onnxruntime's optimisers write."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from symshape.ir.ops import OPS, Trait
from symshape.ir.types import Array
from symshape.runtime.kernels.elementwise import gelu
from symshape.runtime.kernels.linalg import gemm, matmul
from symshape.runtime.kernels.norm import group_norm, layer_norm, root_mean_square
from symshape.runtime.kernels.registry import (
    KERNELS,
    Function,
    UnsupportedError,
    kernel,
    rounds_once,
    widened,
)
from symshape.runtime.kernels.special import sigmoid


def contrib(ops: str) -> Callable[[Function], Function]:
    return kernel(" ".join(f"com.microsoft.{op}" for op in ops.split()))


def plus(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias


@contrib("Gelu BiasGelu")
@rounds_once
def bias_gelu(x: Array, bias: Array | None = None) -> Array:
    return gelu(plus(x, bias), approximate="none")


@contrib("FastGelu")
@rounds_once
def fast_gelu(x: Array, bias: Array | None = None) -> Array:
    return gelu(plus(x, bias), approximate="tanh")


@contrib("GemmFastGelu")
@rounds_once
def matmul_gelu(a: Array, b: Array, bias: Array | None = None) -> Array:
    return fast_gelu(matmul(a, b), bias)


@contrib("QuickGelu")
@rounds_once
def quick_gelu(x: Array, *, alpha: float) -> Any:
    return x * sigmoid(alpha * x)


@contrib("BiasSplitGelu")
@rounds_once
def split_gelu(x: Array, bias: Array) -> Any:
    values, gates = np.split(x + bias, 2, -1)
    return values * bias_gelu(gates)


@contrib("BiasAdd")
@rounds_once
def bias_add(x: Array, bias: Array, skip: Array) -> Any:
    return x + bias + skip


def _as_multiplied(x: Array, transposed: int, batch_inside: int) -> Array:
    x = np.moveaxis(x, 0, -2) if batch_inside and x.ndim > 2 else x
    return x.swapaxes(-1, -2) if transposed and x.ndim > 1 else x


@contrib("FusedMatMul")
def fused_matmul(a: Array, b: Array, *, alpha: float, **attrs: int) -> Array:
    left = _as_multiplied(widened(a), attrs["transA"], attrs["transBatchA"])
    right = _as_multiplied(b, attrs["transB"], attrs["transBatchB"])
    return np.asarray(alpha * matmul(left, right), a.dtype)


def _activated(x: Array, op: str | None, *operands: Array, **attrs: float | None) -> Any:
    if not op:
        return x
    if op not in KERNELS or Trait.ELEMENTWISE not in OPS[op].traits:
        raise UnsupportedError(f"the NumPy kernel does not support the activation {op!r}")
    given = {key: value for key, value in attrs.items() if value is not None}
    if unknown := given.keys() - OPS[op].attributes.keys():
        raise UnsupportedError(f"the activation {op} has no parameter {min(unknown)}")
    return KERNELS[op].call(x, *operands, **given)


@contrib("FusedGemm")
@rounds_once
def fused_gemm(*operands: Any, activation: str | None, **attrs: Any) -> Any:
    parameters = {key: attrs.pop(f"activation_{key}") for key in ("alpha", "beta", "gamma")}
    return _activated(gemm(*operands, **attrs), activation, **parameters)


@contrib("FusedConv")
@rounds_once
def fused_conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    skip: Array | None = None,
    *,
    activation: str | None,
    activation_params: tuple[float, ...] | None,
    **attrs: Any,
) -> Any:
    y, parameters = plus(KERNELS["Conv"].call(x, w, bias, **attrs), skip), activation_params or ()
    if activation == "Clip":
        return _activated(y, activation, *np.array(parameters, y.dtype))
    if activation == "HardSwish":  # it has no parameters, whatever the node lists
        parameters = ()
    return _activated(y, activation, **dict(zip(("alpha", "beta"), parameters, strict=False)))


def _normalized(x: Array, scale: Array, shift: Array | None, epsilon: float) -> tuple[Array, ...]:
    return layer_norm(x, scale, shift, axis=-1, epsilon=epsilon, stash_type="float32")


@contrib("SkipLayerNormalization")
def skip_norm(
    x: Array,
    skip: Array,
    scale: Array,
    shift: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float,
) -> tuple[Array, ...]:
    total = plus(widened(x) + skip, bias)
    y, *statistics = _normalized(total, scale, shift, epsilon)
    return y.astype(x.dtype, copy=False), *statistics, total.astype(x.dtype, copy=False)


@kernel("SimplifiedLayerNormalization")
def simplified_norm(
    x: Array, scale: Array, *, axis: int, epsilon: float, stash_type: str
) -> tuple[Array, ...]:
    deviation = root_mean_square(x, axis, epsilon)
    return np.asarray(x / deviation * scale, scale.dtype), np.asarray(1 / deviation, stash_type)


@contrib("SkipSimplifiedLayerNormalization")
def skip_simplified_norm(
    x: Array, skip: Array, scale: Array, bias: Array | None = None, *, epsilon: float
) -> tuple[Array, ...]:
    total = plus(widened(x) + skip, bias)
    y, inverse = simplified_norm(total, scale, axis=-1, epsilon=epsilon, stash_type="float32")
    return np.asarray(y, x.dtype), np.zeros_like(inverse), inverse, np.asarray(total, x.dtype)


def rows_of(table: Array, ids: Array) -> Any:
    if ids.min(initial=0) < 0:
        raise IndexError("an id or a position is negative")
    return table[ids]


@contrib("EmbedLayerNormalization")
def embed_norm(
    ids: Array,
    segment_ids: Array | None,
    words: Array,
    positions: Array,
    segments: Array | None,
    scale: Array,
    shift: Array,
    mask: Array | None = None,
    position_ids: Array | None = None,
    *,
    epsilon: float,
    mask_index_type: int | None = None,  # it says only whether the node has its second result
) -> tuple[Array, ...]:
    places = np.arange(ids.shape[1]) if position_ids is None else position_ids
    total = widened(rows_of(words, ids)) + rows_of(positions, np.broadcast_to(places, ids.shape))
    if segments is not None and segment_ids is not None:
        total += rows_of(segments, segment_ids)
    lengths = np.zeros(len(ids)) if mask is None else np.count_nonzero(mask == 1, 1)
    y = _normalized(total, scale, shift, epsilon)[0]
    return np.asarray(y, words.dtype), np.asarray(lengths, np.int32), np.asarray(total, words.dtype)


@contrib("GroupNorm")
@rounds_once
def activated_group_norm(*operands: Array, groups: int, activation: int, **attrs: Any) -> Any:
    y = group_norm(*operands, num_groups=groups, **attrs)[0]
    return y * sigmoid(y) if activation else y


@contrib("SkipGroupNorm")
@rounds_once
def skip_group_norm(
    x: Array, scale: Array, shift: Array, skip: Array, bias: Array | None = None, **attrs: Any
) -> tuple[Array, ...]:
    space = tuple(range(1, x.ndim - 1) if attrs["channels_last"] else range(2, x.ndim))
    total = x + (np.expand_dims(skip, space) if skip.ndim == 2 else skip)
    total = total if bias is None else total + np.expand_dims(bias[None], space)
    return activated_group_norm(total, scale, shift, **attrs), total
