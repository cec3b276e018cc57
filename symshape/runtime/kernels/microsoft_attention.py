"""Kernels for onnxruntime's attention ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from symshape.ir.types import Array
from symshape.runtime.kernels.attention import (
    appended,
    attend,
    merge_heads,
    rotated,
    split_heads,
    window,
)
from symshape.runtime.kernels.layout import append
from symshape.runtime.kernels.linalg import matmul
from symshape.runtime.kernels.microsoft import contrib, plus, rows_of
from symshape.runtime.kernels.microsoft_quantize import scaled_product
from symshape.runtime.kernels.registry import UnsupportedError, filled, refuse, rounds_once


def _kept(mask: Array, batch: int, total: int) -> Any:
    """Which keys a mask keeps, in any of its forms, shaped to broadcast against the scores."""
    if mask.ndim in (2, 3):
        return (mask[:, None] if mask.ndim == 3 else mask[:, None, None]) > 0
    if mask.shape == (3 * batch + 2,):  # after the ends come offsets, which only a GPU needs
        mask = mask[:batch]
    if mask.shape not in ((batch,), (2 * batch,)):
        raise UnsupportedError(f"the NumPy kernel does not support a mask of shape {mask.shape}")
    keys, bounds = np.arange(total), mask.reshape(-1, 1, 1, 1)
    return (keys < bounds[:batch]) & (len(mask) == batch or keys >= bounds[batch:])


def _masked_attention(
    q: Array,
    k: Array,
    v: Array,
    start: int,
    mask: Array | None,
    attention_bias: Array | None,
    *,
    scale: float | None,
    unidirectional: int,
    mask_filter_value: float,
) -> tuple[Array, Array]:
    """The result and the scores. A mask lowers a key's score, and does not remove the key."""
    batch, _heads, length, _width = q.shape
    kept = mask is None or _kept(mask, batch, k.shape[2])
    last = np.arange(length)[:, None] == length - 1  # it sees every key, however many there are
    visible = unidirectional != 1 or window(start, length, k.shape[2], -1, 0) | last
    bias = plus(np.where(kept, np.float32(0), mask_filter_value), attention_bias)
    y, stages = attend(q, k, v, scale=scale or None, bias=bias, visible=visible)
    return merge_heads(y), stages[2].astype(q.dtype, copy=False)


def _self_attention(
    projected: Array,
    mask: Array | None,
    past: Array | None,
    attention_bias: Array | None,
    *,
    num_heads: int,
    do_rotary: int,
    past_present_share_buffer: int,
    results: int,
    qkv_hidden_sizes: tuple[int, ...] | None = None,
    rotary_embedding_dim: int | None = None,  # it belongs to do_rotary
    **attrs: Any,
) -> tuple[Array, ...]:
    refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    cuts = np.cumsum(qkv_hidden_sizes[:2]) if qkv_hidden_sizes else 3
    q, k, v = (split_heads(part, num_heads) for part in np.split(projected, cuts, 2))
    if past is not None:
        k, v = appended(past[0], k), appended(past[1], v)
    y, _ = _masked_attention(q, k, v, k.shape[2] - q.shape[2], mask, attention_bias, **attrs)
    return (y, np.stack([k, v])) if results > 1 else (y,)


@contrib("Attention")
@rounds_once
def attention(*operands: Any, results: int, **attrs: Any) -> tuple[Array, ...]:
    x, weights, bias, mask, past, attention_bias, _ = filled(operands, 7)
    projected = plus(matmul(x, weights), bias)
    return _self_attention(projected, mask, past, attention_bias, results=results, **attrs)


@contrib("QAttention")
def quantized_attention(*operands: Any, results: int, **attrs: Any) -> tuple[Array, ...]:
    x, weights, bias, x_scale, w_scale, mask, x_zero, w_zero, past = filled(operands, 9)
    projected = scaled_product(x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    return _self_attention(projected, mask, past, None, results=results, **attrs)


def _unstacked(x: Array) -> list[Array]:
    return list(x.transpose(3, 0, 2, 1, 4))


@contrib("MultiHeadAttention")
@rounds_once
def multi_head_attention(
    q: Array,
    k: Array | None = None,
    v: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    past_length: Array | None = None,
    cache_indirection: Array | None = None,
    *,
    num_heads: int,
    **attrs: Any,
) -> tuple[Array, ...]:
    refuse(past_sequence_length=past_length, cache_indirection=cache_indirection)
    if k is None:
        parts = _unstacked(q)
    elif v is None:
        parts = [split_heads(q, num_heads), *_unstacked(k)]
    else:
        parts = [split_heads(x, num_heads) for x in (q, k, v)]
    if bias is not None:
        shifts = np.split(bias, np.cumsum([num_heads * x.shape[3] for x in parts[:2]]))
        cached = k is not None and k.ndim == 4  # such keys and values have their bias in them
        for index in range(1 if cached else 3):
            parts[index] = parts[index] + shifts[index].reshape(num_heads, 1, -1)
    keys, values = appended(past_key, parts[1]), appended(past_value, parts[2])
    start = keys.shape[2] - parts[1].shape[2]
    y, scores = _masked_attention(parts[0], keys, values, start, mask, attention_bias, **attrs)
    return y, keys, values, scores


def _cache(past: Array | None, new: Array, starts: Array, total: int) -> Array:
    past = new[:, :, :0] if past is None else past
    return append(past, starts, new, length=(max(total, past.shape[2]),))


@contrib("GroupQueryAttention")
def group_query_attention(
    q: Array,
    k: Array | None,
    v: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    last_positions: Array,
    total_length: Array,
    cos: Array | None = None,
    sin: Array | None = None,
    positions: Array | None = None,
    attention_bias: Array | None = None,
    head_sink: Array | None = None,
    *others: Array | None,
    num_heads: int,
    kv_num_heads: int,
    **attrs: Any,
) -> tuple[Array, ...]:
    names = "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"
    refuse(**dict(zip(names, others, strict=False)))
    refuse(**{key: attrs[key] for key in ("sliding_window_cache", "kv_cache_bit_width")})
    refuse(**{key: attrs[key] != "NONE" for key in ("k_quant_type", "v_quant_type")})
    refuse(**{"qk_output = 1": attrs["qk_output"] == 1})
    if k is None or v is None:
        packed = split_heads(q, num_heads + 2 * kv_num_heads)
        q, k, v = np.split(packed, [num_heads, num_heads + kv_num_heads], 1)
    q, k, v = split_heads(q, num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    length, total, ends = q.shape[2], total_length.item(), last_positions.ravel() + 1
    if k.shape[2] not in (0, length):
        raise ValueError("there must be one new key for each query, or none")
    is_prompt = length == total  # then shorter sequences are padded on the right
    starts = np.zeros_like(ends) if is_prompt else ends - length
    if attrs["do_rotary"] == 1:
        if cos is None or sin is None:
            raise ValueError("do_rotary needs the tables of cosines and sines")
        if positions is None or is_prompt:
            first = starts[:, None] if positions is None else positions.flat[0]
            positions = first + np.arange(length)
        if positions.shape[-1] != length:
            raise ValueError(f"there are {positions.shape[-1]} positions for {length} queries")
        turn = rows_of(cos, positions), rows_of(sin, positions), attrs["rotary_interleaved"] == 1
        q, k = rotated(q, *turn), rotated(k, *turn) if k.shape[2] else k
    kept = starts if k.shape[2] else ends  # without new keys, the past has those of the queries
    keys, values = _cache(past_key, k, kept, total), _cache(past_value, v, kept, total)
    left, right = attrs["local_window_size"] - 1, 0 if attrs["causal"] else -1
    visible = window(starts, length, total, left, right) & (attrs["local_window_size"] != 0)
    sink = 0 if attrs["smooth_softmax"] == 1 else -np.inf
    y, stages = attend(
        q,
        keys[:, :, :total],
        values[:, :, :total],
        scale=attrs["scale"] or None,
        softcap=max(attrs["softcap"], 0),
        bias=0 if attention_bias is None else attention_bias[..., :total],
        visible=visible & (np.arange(total) < ends.reshape(-1, 1, 1, 1)),
        sink=sink if head_sink is None else head_sink[:, None, None],
    )
    return merge_heads(y), keys, values, stages[3].astype(y.dtype, copy=False)


@contrib("RotaryEmbedding")
def rotary_embedding(
    x: Array,
    positions: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int,
    num_heads: int,
    rotary_embedding_dim: int,
    is_packed_batching: int,
    scale: float,
) -> Array:
    turned = rotary_embedding_dim or 2 * cos.shape[1]
    refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    if turned % 2 or not 0 < turned <= 2 * cos.shape[1]:
        raise ValueError(f"the tables rotate {2 * cos.shape[1]} elements, not {turned}")
    # onnxruntime reads a wider table as if its rows were no longer than it needs.
    cos, sin = (
        table.ravel()[: len(table) * turned // 2].reshape(-1, turned // 2) for table in (cos, sin)
    )
    if positions.ndim < 2:
        positions = positions.item() + np.arange(x.shape[-2])
    heads = split_heads(x, num_heads or (None if rotary_embedding_dim else x.shape[-1] // turned))
    if turned > heads.shape[3] or (turned < heads.shape[3] and not rotary_embedding_dim):
        raise ValueError(f"the tables rotate {turned} elements, but a head has {heads.shape[3]}")
    y = rotated(heads, rows_of(cos, positions), rows_of(sin, positions), interleaved == 1)
    return merge_heads(y) if x.ndim == 3 else y
