"""Recurrent layers."""

from __future__ import annotations

from typing import Any

from symshape.infer.rules.operands import require_dims
from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.types import TensorType

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@rule("RNN GRU LSTM")
def recurrent(
    site: Site,
    x: TensorType,
    w: TensorType,
    r: TensorType,
    bias: TensorType | None = None,
    sequence_lens: TensorType | None = None,
    initial_h: TensorType | None = None,
    initial_c: TensorType | None = None,
    peepholes: TensorType | None = None,
    *,
    direction: str,
    hidden_size: int | None,
    layout: int,
    **_: Any,
) -> Results:
    ways = 2 if direction == "bidirectional" else 1
    hidden = site.ranked(r, "the recurrence weights", 3)[2] if hidden_size is None else hidden_size
    rows = d.mul(_GATES[site.op], hidden)
    steps, batch, features = (None,) * 3 if x.shape is None else site.ranked(x, "the input", 3)
    if layout:
        steps, batch = batch, steps

    def state(batch: Dim | None) -> tuple[Dim | None, ...]:
        return (batch, ways, hidden) if layout else (ways, batch, hidden)

    require_dims(site, w, "the weights", ways, rows, features)
    require_dims(site, r, "the recurrence weights", ways, rows, hidden)
    require_dims(site, bias, "the bias", ways, d.mul(2, rows))
    require_dims(site, sequence_lens, "sequence_lens", batch)
    require_dims(site, initial_h, "initial_h", *state(batch))
    require_dims(site, initial_c, "initial_c", *state(batch))
    require_dims(site, peepholes, "the peepholes", ways, d.mul(3, hidden))
    batch = site.fresh() if batch is None else batch
    every_step = (batch, steps, ways, hidden) if layout else (steps, ways, batch, hidden)
    return [every_step, state(batch), state(batch)]
