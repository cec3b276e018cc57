"""onnxruntime's attention ops. What the NumPy kernels refuse is left for them to refuse."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from symshape.ir.graph import Node, Value
from symshape.ir.operands import elements
from symshape.rewriting.decompositions.attention import (
    Attended,
    appended,
    attend,
    both,
    broadcasts,
    keys_below,
    merge_heads,
    rotated,
    split_heads,
    window,
)
from symshape.rewriting.decompositions.microsoft import contrib, plus, rows_of
from symshape.rewriting.formulas import W, widened
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


def _split(w: W, x: Value, axis: int, sizes: Sequence[Dim]) -> Sequence[Value]:
    ends = itertools.pairwise(itertools.accumulate([0, *sizes], d.add))
    return [w.slice(x, axis, start, end) for start, end in ends]


def _unstacked(w: W, x: Value, axis: int) -> list[Value]:
    shape = *x.dims[:axis], *x.dims[axis + 1 :]
    return [w.reshape(part, shape) for part in _split(w, x, axis, [1] * x.dims[axis])]


def _kept(w: W, mask: Value, batch: Dim, keys: Dim) -> Value | None:
    """Which keys a mask keeps, shaped to broadcast against the scores; None for an unknown form."""
    if len(mask.dims) in (2, 3):
        rows = mask.dims[1] if len(mask.dims) == 3 else 1
        return w.Greater(w.reshape(mask, (mask.dims[0], 1, rows, mask.dims[-1])), 0)
    # After the ends come the starts, or else offsets, which only a GPU needs.
    forms = batch, d.mul(2, batch), d.add(d.mul(3, batch), 2)
    if len(mask.dims) != 1 or not any(w.facts.equal(mask.dims[0], size) for size in forms):
        return None
    ends, starts = _split(w, mask, 0, [batch, batch])
    kept = keys_below(w, w.reshape(ends, (batch,)), keys)
    if not w.facts.equal(mask.dims[0], forms[1]):
        return kept
    return w.And(kept, w.Not(keys_below(w, w.reshape(starts, (batch,)), keys)))


def _masked_attention(
    w: W,
    operands: Sequence[Value],
    start: Dim,
    mask: Value | None,
    bias: Value | None,
    *,
    scale: float | None,
    unidirectional: int,
    mask_filter_value: float,
    **_: Any,
) -> Attended | None:
    """A mask lowers a key's score, and does not remove the key."""
    q, k, v = operands
    batch, length, keys = q.dims[0], q.dims[2], k.dims[2]
    if mask is not None:
        if (kept := _kept(w, mask, batch, keys)) is None:
            return None
        bias = plus(w, w.Where(kept, w.scalar(0, widened(w, q).dtype), mask_filter_value), bias)
    visible = None
    if unidirectional == 1:  # the last query sees every key, however many there are
        last = w.Equal(w.reshape(w.positions(length), (length, 1)), d.sub(length, 1))
        visible = w.Or(window(w, start, length, keys, -1, 0), last)
    return attend(w, q, k, v, scale=scale or None, bias=bias, visible=visible)


def _self_attention(
    w: W,
    node: Node,
    projected: Value,
    mask: Value | None,
    past: Value | None,
    bias: Value | None,
) -> list[Value] | None:
    attrs = node.attrs
    if attrs["do_rotary"] or attrs["past_present_share_buffer"]:
        return None
    sizes = attrs.get("qkv_hidden_sizes") or [d.floordiv(projected.dims[2], 3)] * 3
    q, k, v = (split_heads(w, x, attrs["num_heads"]) for x in _split(w, projected, 2, sizes))
    if k.dims != v.dims and (past or len(node.outputs) > 1):
        return None
    if past is not None:
        past_key, past_value = _unstacked(w, w.cast(past, k.dtype), 0)
        k, v = appended(w, past_key, k), appended(w, past_value, v)
    found = _masked_attention(w, (q, k, v), d.sub(k.dims[2], q.dims[2]), mask, bias, **attrs)
    if found is None:
        return None
    results = [merge_heads(w, found.result)]
    if len(node.outputs) > 1:
        results.append(w.Concat(*(w.reshape(x, (1, *x.dims)) for x in (k, v)), axis=0))
    return [w.cast(x, node.outputs[0].dtype) for x in results]


@contrib("Attention")
def attention(w: W, node: Node, x: Value, weights: Value, *_: Any, **__: Any) -> list[Value] | None:
    bias, mask, past, attention_bias = map(node.operand, range(2, 6))
    projected = plus(w, w.MatMul(widened(w, x), widened(w, weights)), bias)
    return _self_attention(w, node, projected, mask, past, attention_bias)


@contrib("QAttention")
def quantized_attention(w: W, node: Node, *_: Any, **__: Any) -> list[Value] | None:
    x, weights, bias, x_scale, w_scale, mask, x_zero, w_zero, past = map(node.operand, range(9))
    operands = x, weights, x_scale, w_scale, x_zero, w_zero, bias
    (projected,) = w.results(1, "com.microsoft.MatMulIntegerToFloat", *operands)
    return _self_attention(w, node, projected, mask, past, None)


def _packed_heads(w: W, x: Value) -> list[Value]:
    return [w.Transpose(part, perm=(0, 2, 1, 3)) for part in _unstacked(w, x, 3)]


@contrib("MultiHeadAttention")
def multi_head_attention(
    w: W, node: Node, q: Value, *_: Any, num_heads: int, **attrs: Any
) -> list[Value] | None:
    k, v, bias, mask, attention_bias, past_key, past_value = map(node.operand, range(1, 8))
    if node.operand(8) or node.operand(9):
        return None
    if k is None:
        parts = _packed_heads(w, q)
    elif v is None:
        parts = [split_heads(w, q, num_heads), *_packed_heads(w, k)]
    else:
        parts = [split_heads(w, x, num_heads) for x in (q, k, v)]
    if bias is not None:
        shifts = _split(w, bias, 0, [d.mul(num_heads, x.dims[3]) for x in parts])
        cached = k is not None and len(k.dims) == 4  # such keys and values have their bias in them
        for index, x in enumerate(parts[: 1 if cached else 3]):
            if x.dims[1] != num_heads:
                return None
            shift = w.reshape(shifts[index], (num_heads, 1, x.dims[3]))
            parts[index] = plus(w, widened(w, x), shift)
    keys, values = (
        appended(w, past and w.cast(past, new.dtype), new)
        for past, new in zip((past_key, past_value), parts[1:], strict=True)
    )
    start = d.sub(keys.dims[2], parts[1].dims[2])
    found = _masked_attention(w, (parts[0], keys, values), start, mask, attention_bias, **attrs)
    if found is None:
        return None
    return [w.cast(x, q.dtype) for x in (merge_heads(w, found.result), keys, values, found.masked)]


def _has_plain_cache(node: Node) -> bool:
    """Whether the cache holds floats from position 0 on, and the op has no norms of its own."""
    attrs, dtype = node.attrs, node.outputs[0].dtype
    kinds = {attrs["k_quant_type"], attrs["v_quant_type"]}
    quantized = attrs["kv_cache_bit_width"] or kinds != {"NONE"}
    same_dtype = all(past.dtype == dtype for past in node.inputs[3:5] if past)
    return same_dtype and not (quantized or attrs["sliding_window_cache"] or any(node.inputs[12:]))


def _angles(
    w: W, node: Node, starts: Value, length: Dim, is_prompt: Value
) -> tuple[Value, Value] | None:
    """The cosines and sines of GroupQueryAttention's new positions."""
    cos, sin, given = map(node.operand, (7, 8, 9))
    if cos is None or sin is None or cos.dims != sin.dims or len(cos.dims) != 2:
        return None
    if given is None:
        places = w.Add(w.reshape(starts, (*starts.dims, 1)), w.positions(length))
    elif given.dims[-1:] == (length,) and broadcasts(w, given.dims, (*starts.dims, length)):
        flat = w.reshape(given, (given.tensor.size,))
        first = w.ReduceSum(w.slice(flat, 0, 0, 1), [0])  # there is none in an empty prompt
        places = w.Where(is_prompt, w.Add(first, w.positions(length)), given)
    else:
        return None
    return rows_of(w, cos, places), rows_of(w, sin, places)


@contrib("GroupQueryAttention")
def group_query_attention(
    w: W,
    node: Node,
    q: Value,
    k: Value | None,
    v: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_positions: Value,
    total_length: Value,
    *_: Value | None,
    num_heads: int,
    kv_num_heads: int,
    **attrs: Any,
) -> list[Value] | None:
    known, bias, sinks = elements(total_length), node.operand(10), node.operand(11)
    if known is None or not _has_plain_cache(node) or attrs["qk_output"] == 1:
        return None
    if k is None or v is None:
        heads = num_heads, kv_num_heads, kv_num_heads
        q, k, v = _split(w, split_heads(w, q, sum(heads)), 1, heads)
    q, k, v = split_heads(w, q, num_heads), *(split_heads(w, x, kv_num_heads) for x in (k, v))
    (batch, _heads, length, width), (total,) = q.dims, known
    has_new_keys = k.dims[2] != 0
    if not all(w.facts.equal(x.dims[2], length if has_new_keys else 0) for x in (k, v)):
        return None
    if bias and bias.dims and bias.dims[-1] != 1:
        bias = w.slice(bias, -1, 0, total)
    if bias and not (bias.dims and broadcasts(w, bias.dims, (batch, num_heads, length, total))):
        return None
    if sinks and sinks.dims != (num_heads,):
        return None

    ends = w.Add(w.cast(w.reshape(last_positions, (batch,)), "int64"), 1)
    # In a prompt, shorter sequences are padded on the right.
    is_prompt = w.Equal(w.scalar(length, "int64"), total)
    starts = w.Where(is_prompt, 0, w.Sub(ends, length))
    if attrs["do_rotary"] == 1:
        angles = _angles(w, node, starts, length, is_prompt)
        if angles is None or not w.facts.proves(d.le(d.mul(2, angles[0].dims[-1]), width)):
            return None
        turn = *angles, attrs["rotary_interleaved"] == 1
        q, k = rotated(w, q, *turn), rotated(w, k, *turn) if has_new_keys else k
    cached = past_key.dims[2] if past_key else 0
    room = d.maximum(total, cached)
    kept = starts if has_new_keys else ends  # without new keys, the past has those of the queries
    # Looking the starts up refuses a bad one before any cache is written in place.
    places = d.add(d.minimum(cached, d.sub(room, k.dims[2])), 1)
    kept = rows_of(w, w.positions(places), kept)
    nothing = w.fill((batch, kv_num_heads, 0, width), 0, q.dtype)
    keys, values = (
        w.Append(past or nothing, kept, new, length=[room])
        for past, new in ((past_key, k), (past_value, v))
    )

    reach = attrs["local_window_size"]
    visible = window(w, starts, length, total, reach - 1, 0 if attrs["causal"] else -1)
    visible = both(w, visible, keys_below(w, ends if reach else w.Mul(ends, 0), total))
    sink = w.scalar(0, q.dtype) if attrs["smooth_softmax"] == 1 else None
    shape = batch, kv_num_heads, total, width
    found = attend(
        w,
        q,
        *(w.reshape(w.slice(cache, 2, 0, total), shape) for cache in (keys, values)),
        scale=attrs["scale"] or None,
        softcap=max(attrs["softcap"], 0),
        bias=bias,
        visible=visible,
        sink=w.reshape(sinks, (num_heads, 1, 1)) if sinks else sink,
    )
    return [merge_heads(w, found.result), keys, values, found.weights]


@contrib("RotaryEmbedding")
def rotary_embedding(
    w: W,
    node: Node,
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int,
    num_heads: int,
    rotary_embedding_dim: int,
    is_packed_batching: int,
    scale: float,
) -> Value | None:
    if is_packed_batching or scale != 1 or len(positions.dims) > 2:
        return None
    (rows, pairs), features = cos.dims, x.dims[-1]
    if not isinstance(pairs, int) or not isinstance(features, int):
        return None
    turned = rotary_embedding_dim or 2 * pairs
    if turned % 2 or not 0 < turned <= 2 * pairs:
        return None
    count = num_heads or (0 if rotary_embedding_dim else features // turned)
    if len(x.dims) == 3 and (count <= 0 or features % count):
        return None
    heads = split_heads(w, x, count)
    if turned > heads.dims[3] or (turned < heads.dims[3] and not rotary_embedding_dim):
        return None
    if turned < 2 * pairs:  # onnxruntime reads a wider table as if its rows were no longer
        flat = (w.reshape(table, (table.tensor.size,)) for table in (cos, sin))
        used = rows, turned // 2
        cos, sin = (w.reshape(w.slice(table, 0, 0, d.prod(used)), used) for table in flat)
    if len(positions.dims) < 2:
        positions = w.Add(w.reshape(positions, ()), w.positions(x.dims[-2]))
    angles = rows_of(w, cos, positions), rows_of(w, sin, positions)
    y = rotated(w, heads, *angles, interleaved == 1)
    return merge_heads(w, y) if len(x.dims) == 3 else y
