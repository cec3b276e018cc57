"""onnxruntime's attention ops."""

from typing import Any

from symshape.ir.ops.empty import PROPAGATES, computes
from symshape.ir.ops.microsoft import define
from symshape.ir.ops.registry import FLOAT, INT, INTS, choice, required
from symshape.ir.ops.traits import Trait

_EMPTY = computes("With no tokens, the cache stays as it is.")
_MASKED: dict[str, Any] = {
    "num_heads": required("int"),
    "scale": FLOAT,
    "unidirectional": 0,
    "mask_filter_value": -10000.0,
}
_PROJECTED = _MASKED | {"do_rotary": 0, "past_present_share_buffer": 0}

define(
    "Attention",
    "x:F weights:F bias?:F mask?:I past?:F attention_bias?:F past_length?:I -> y:F present?:F",
    _EMPTY,
    **_PROJECTED,
    qkv_hidden_sizes=INTS,
    rotary_embedding_dim=INT,
    traits=Trait.ATTENTION,
)
define(
    "QAttention",
    "x weights:U bias:F x_scale:F weight_scale:F mask?:I x_zero? weight_zero?:U past?:F"
    " -> y:F present?:F",
    _EMPTY,
    **_PROJECTED,
    traits=Trait.ATTENTION | Trait.QUANTISED,
)
define(
    "MultiHeadAttention",
    "q:F k?:F v?:F bias?:F mask?:I attention_bias?:F past_key?:F past_value?:F past_length?:I"
    " cache_indirection?:I -> y:F present_key?:F present_value?:F scores?:F",
    _EMPTY,
    **_MASKED,
    traits=Trait.ATTENTION,
)
define(
    "GroupQueryAttention",
    "q:F k?:F v?:F past_key? past_value? last_positions:I total_length:I cos?:F sin?:F"
    " positions?:int64 attention_bias?:F head_sink?:F k_scale?:G v_scale?:G q_norm_weight?:F"
    " k_norm_weight?:F query_lengths?:I -> y:F present_key?:T|F present_value?:T|F scores?:F",
    _EMPTY,
    num_heads=required("int"),
    kv_num_heads=required("int"),
    scale=FLOAT,
    softcap=0.0,
    causal=1,
    local_window_size=-1,
    sliding_window_cache=0,
    do_rotary=0,
    rotary_interleaved=0,
    smooth_softmax=-1,
    qk_output=choice(0, 1, 2),
    qk_norm_epsilon=1e-6,
    q_norm_epsilon=FLOAT,
    k_norm_epsilon=FLOAT,
    k_quant_type="NONE",
    v_quant_type="NONE",
    kv_cache_bit_width=INT,
    traits=Trait.ATTENTION,
)
define(
    "RotaryEmbedding",
    "x:F positions:int64 cos:F sin:F -> y:F",
    PROPAGATES,
    interleaved=0,
    num_heads=0,
    rotary_embedding_dim=0,
    is_packed_batching=0,
    scale=1.0,
)
