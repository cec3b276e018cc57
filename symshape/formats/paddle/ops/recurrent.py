"""Stacks of recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from symshape.formats.paddle.op_writer import OpWriter, translates
from symshape.ir.graph import Value

# Our op, and where Paddle has each of our gates.
_MODES = {
    "LSTM": ("LSTM", (0, 3, 1, 2)),
    "GRU": ("GRU", (1, 0, 2)),
    "RNN_TANH": ("RNN", (0,)),
    "RNN_RELU": ("RNN", (0,)),
}


@translates("rnn")
def rnn(
    w: OpWriter,
    x: Value,
    initial: list[Value],
    weights: list[Value],
    lengths: Value | None,
    *_: Value | None,
    mode: str,
    num_layers: int,
    hidden_size: int,
    is_bidirec: bool,
    dropout_prob: float,
    is_test: bool,
) -> tuple[Value, None, list[Value]]:
    """Each direction of each layer has two matrices. Their biases follow, in the same order."""
    if dropout_prob and num_layers > 1 and not is_test:
        w.refuse("dropout in training mode")
    (op, gates), ways = _MODES[mode], 1 + is_bidirec
    assert len(weights) == 4 * ways * num_layers
    attrs: dict[str, Any] = {"direction": "bidirectional" if is_bidirec else "forward"}
    if op == "GRU":
        attrs["linear_before_reset"] = 1
    if mode == "RNN_RELU":
        attrs["activations"] = ["Relu"] * ways

    def stacked(parts: Sequence[Value]) -> Value:
        whole = w.Concat(*(w.Unsqueeze(part, [0]) for part in parts), axis=0)
        blocks = w.results(len(gates), "Split", whole, [hidden_size] * len(gates), axis=1)
        return w.Concat(*(blocks[gate] for gate in gates), axis=1)

    counts, finals = lengths and w.cast(lengths, "int32"), []
    for first in range(0, ways * num_layers, ways):
        matrices, biases = (weights[2 * first + at :][: 2 * ways] for at in (0, len(weights) // 2))
        bias = w.Concat(stacked(biases[::2]), stacked(biases[1::2]), axis=1)
        operands = stacked(matrices[::2]), stacked(matrices[1::2]), bias, counts
        states = [w.Slice(state, [first], [first + ways]) for state in initial]
        y, *last = w.results(
            1 + len(states), op, x, *operands, *states, hidden_size=hidden_size, **attrs
        )
        shape = w.vector([w.Shape(x, end=2), ways * hidden_size])
        x = w.Reshape(w.Transpose(y, perm=[0, 2, 1, 3]), shape, allowzero=1)
        finals.append(last)
    # After no step Paddle's state is the initial one, and ONNX's is 0.
    idle = w.Equal(w.Unsqueeze(counts, [1]) if counts else w.size(x, 0), 0)
    joined = (w.Concat(*layers, axis=0) for layers in zip(*finals, strict=True))
    return x, None, [w.Where(idle, *pair) for pair in zip(initial, joined, strict=True)]
