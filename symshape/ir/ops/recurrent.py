"""Recurrent layers."""

from typing import Any

from symshape.ir.ops.empty import computes
from symshape.ir.ops.registry import FLOAT, FLOATS, INT, STRS, choice, define
from symshape.ir.ops.traits import Trait

_OPERANDS = "x:F w:F r:F bias?:F sequence_lens?:int32 initial_h?:F"
_EMPTY = computes("After no steps the final states are 0; without features the bias alone acts.")
_SHARED: dict[str, Any] = {
    "activation_alpha": FLOATS,
    "activation_beta": FLOATS,
    "activations": STRS,
    "clip": FLOAT,
    "direction": choice("forward", "reverse", "bidirectional"),
    "hidden_size": INT,
    "layout": choice(0, 1),
    "traits": Trait.RECURRENT,
}

define("RNN", f"{_OPERANDS} -> y?:F h?:F", _EMPTY, **_SHARED)
define("GRU", f"{_OPERANDS} -> y?:F h?:F", _EMPTY, **_SHARED, linear_before_reset=0)
define(
    "LSTM",
    f"{_OPERANDS} initial_c?:F peepholes?:F -> y?:F h?:F c?:F",
    _EMPTY,
    **_SHARED,
    input_forget=0,
)
