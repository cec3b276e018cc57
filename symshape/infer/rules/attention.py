"""Attention, and the other layers of sequence models."""

from __future__ import annotations

from typing import Any

from symshape.infer.rules.elementwise import broadcast_onto
from symshape.infer.rules.index import require_in_range
from symshape.infer.rules.operands import divided, require_dims, require_one_of
from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.types import Shape, TensorType


def in_heads(site: Site, x: TensorType, what: str, heads: int | None) -> Shape:
    """(batch, heads, length, width) of an operand that has those axes, or has its heads packed."""
    if len(site.ranked(x, what, 3, 4)) == 4:
        return x.dims
    if not heads:
        site.fail(f"{what} has rank 3, so the number of its heads must be given")
    return x.dims[0], heads, x.dims[1], divided(site, x, 2, heads, "the number of heads")


def require_groups(site: Site, heads: Dim, shared: Dim) -> None:
    """Several heads share each key."""
    site.require(d.ge(shared, 1), "there must be a key head", shared)
    site.require(
        d.eq(d.mod(heads, shared), 0), "the key heads must divide the others", heads, shared
    )


def attended(site: Site, q: Shape, k: Shape, v: Shape, *past: TensorType | None) -> list[Shape]:
    """The result, the keys, the values and the scores, all with their heads on axis 1."""
    batch = site.same(q[0], k[0], "the queries and the keys need one batch size")
    batch = site.same(batch, v[0], "the queries and the values need one batch size")
    shared = site.same(k[1], v[1], "the keys and the values need as many heads")
    total = site.same(k[2], v[2], "there must be one value for each key")
    width = site.same(q[3], k[3], "the queries and the keys must be equally wide")
    require_groups(site, q[1], shared)
    past_key, past_value = past
    if (past_key is None) != (past_value is None):
        site.fail("past keys and past values come together")
    if past_key is not None:
        require_dims(site, past_key, "the past keys", batch, shared, None, width)
        require_dims(site, past_value, "the past values", batch, shared, past_key.dims[2], v[3])
        total = d.add(past_key.dims[2], total)
    return [
        (batch, q[1], q[2], v[3]),
        (batch, shared, total, width),
        (batch, shared, total, v[3]),
        (batch, q[1], q[2], total),
    ]


def merged_heads(shape: Shape) -> Shape:
    batch, heads, length, width = shape
    return batch, length, d.mul(heads, width)


@rule("Attention")
def attention(
    site: Site,
    q: TensorType,
    k: TensorType,
    v: TensorType,
    mask: TensorType | None = None,
    past_key: TensorType | None = None,
    past_value: TensorType | None = None,
    lengths: TensorType | None = None,
    *,
    q_num_heads: int | None,
    kv_num_heads: int | None,
    **_: Any,
) -> Results:
    y, keys, values, scores = attended(
        site,
        in_heads(site, q, "the query", q_num_heads),
        in_heads(site, k, "the key", kv_num_heads),
        in_heads(site, v, "the value", kv_num_heads),
        past_key,
        past_value,
    )
    require_dims(site, lengths, "the lengths", y[0])
    if mask is not None and mask.shape:
        broadcast_onto(site, mask, (*scores[:3], mask.dims[-1]), "the mask")
        fits = d.le(mask.dims[-1], d.maximum(scores[3], 1))
        site.require(fits, "the mask must not outgrow the keys", (mask, -1), scores[3])
    return [merged_heads(y) if q.rank == 3 else y, keys, values, scores]


@rule("RotaryEmbedding")
def rotary_embedding(
    site: Site,
    x: TensorType,
    cos: TensorType,
    sin: TensorType,
    positions: TensorType | None = None,
    *,
    num_heads: int | None,
    rotary_embedding_dim: int,
    **_: Any,
) -> Results:
    batch, _heads, length, width = in_heads(site, x, "the operand", num_heads)
    turned = rotary_embedding_dim or width
    site.require(d.le(turned, width), "it cannot rotate more than a head", turned, width)
    site.require(d.eq(d.mod(turned, 2), 0), "it rotates pairs of elements", turned)
    half = d.floordiv(turned, 2)
    for table in (cos, sin):
        if positions is None:
            require_dims(site, table, "a table", None, None, half)
            broadcast_onto(site, table, (batch, length, half), "a table")
        elif table.shape is not None:
            require_dims(site, table, "a table", None, half)
            require_in_range(site, table, 0, positions)
    if positions is not None:
        broadcast_onto(site, positions, (batch, length), "the positions")
    return x


@rule("LinearAttention")
def linear_attention(
    site: Site,
    q: TensorType,
    k: TensorType,
    v: TensorType,
    past: TensorType | None = None,
    decay: TensorType | None = None,
    beta: TensorType | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int,
    update_rule: str,
    **_: Any,
) -> Results:
    if ("gated" in update_rule, "delta" in update_rule) != (decay is not None, beta is not None):
        site.fail(f"the operands decay and beta do not fit the update rule {update_rule!r}")
    if v_num_heads and q_num_heads != kv_num_heads:
        site.fail("with v_num_heads, the queries and the keys need as many heads")
    heads, results = v_num_heads or kv_num_heads, v_num_heads or q_num_heads
    require_groups(site, results, kv_num_heads)
    batch, length, _packed = site.ranked(q, "the query", 3)
    key_width = divided(site, q, 2, q_num_heads, "the number of heads")
    require_dims(site, k, "the key", batch, length, d.mul(kv_num_heads, key_width))
    require_dims(site, v, "the value", batch, length, None)
    value_width = divided(site, v, 2, heads, "the number of heads")
    for width in (key_width, value_width):
        site.require(d.ge(width, 1), "a head must not be empty", width)
    state = heads, key_width, value_width
    require_dims(site, past, "the state", batch, *state)
    for gate, what, other in ((decay, "the decay", d.mul(heads, key_width)), (beta, "beta", 1)):
        if gate is not None and gate.shape is not None:
            require_dims(site, gate, what, batch, length, None)
            require_one_of(site, gate, 2, what, heads, other)
    return [(batch, length, d.mul(results, value_width)), (batch, *state), (batch, length, *state)]


@rule("CausalConvWithState")
def causal_conv(
    site: Site,
    x: TensorType,
    weight: TensorType,
    bias: TensorType | None = None,
    past: TensorType | None = None,
    *,
    dilation: int,
    **_: Any,
) -> Results:
    if dilation < 1:
        site.fail(f"the dilation must be positive, not {dilation}")
    batch, channels, _length = site.ranked(x, "the operand", 3)
    require_dims(site, weight, "the weight", channels, 1, None)
    require_dims(site, bias, "the bias", channels)
    site.require(d.ge(weight.dims[2], 1), "the kernel must not be empty", (weight, 2))
    state = batch, channels, d.mul(d.sub(weight.dims[2], 1), dilation)
    require_dims(site, past, "the state", *state)
    return [x, state]


@rule("GroupedMatMul")
def grouped_matmul(
    site: Site,
    x: TensorType,
    weights: TensorType,
    groups: TensorType,
    bias: TensorType | None = None,
    *,
    transB: int,
) -> Results:
    inner, outer = (2, 1) if transB else (1, 2)
    stack = site.ranked(weights, "the weights", 3)
    rows, choices = site.ranked(groups, "the group indices", 2)
    require_dims(site, x, "the operand", rows, stack[inner])
    require_dims(site, bias, "the bias", stack[0], stack[outer])
    require_in_range(site, weights, 0, groups)
    return rows, choices, stack[outer]
