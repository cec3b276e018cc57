"""Fourier transforms. A forward one is in float64, or a faint bin would lose its phase."""

from __future__ import annotations

from typing import Any

from symshape.ir.dtypes import FLOAT64
from symshape.ir.graph import Node, Value
from symshape.ir.operands import integers
from symshape.ir.types import TensorType
from symshape.lower.lowerings.registry import lowering
from symshape.lower.lowerings.sizes import W, add_node
from symshape.rewriting.rewriter import Replacement


@lowering("DFT")
def dft(w: W, node: Node, x: Value, *others: Value | None, inverse: int, **_: Any) -> Replacement:
    dtype = x.dtype.compute if inverse else FLOAT64
    if x.dtype == dtype or node.binds:
        return None
    type_ = TensorType(dtype, node.output.dims)
    return w.cast(add_node(w, node, type_, inputs=(w.cast(x, dtype), *others))[0], x.dtype)


@lowering("STFT")
def stft(w: W, node: Node, x: Value, step: Value, *__: Value | None, onesided: int) -> Replacement:
    window, stated = node.operand(2), node.operand(3)
    lengths = integers(stated) if stated else list((window.dims if window else x.dims[1:])[:1])
    steps, (batch, count, _, _) = integers(step), node.output.dims
    if node.binds or steps is None or lengths is None or not isinstance(lengths[0], int):
        return None
    samples = w.reshape(x, (batch, x.dims[1], *(x.dims[2:] or [1])))
    channels = w.Transpose(samples, perm=(0, 2, 1))
    taps = w.Windows(channels, kernel=lengths, strides=steps, dilations=[1], counts=[count])
    frames = w.cast(w.Transpose(taps, perm=(0, 3, 2, 1)), FLOAT64)
    if window is not None:
        frames = w.Mul(frames, w.reshape(w.cast(window, FLOAT64), (*lengths, 1)))
    return w.cast(w.DFT(frames, onesided=onesided), x.dtype)
