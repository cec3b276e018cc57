"""Float ops between DequantizeLinear and QuantizeLinear, as ops on the codes themselves.

It runs before `fold`, which would turn the weights into floats.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symshape.base.errors import Error
from symshape.ir.dtypes import FLOAT32
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.ops import Trait, has_trait
from symshape.ir.types import Array
from symshape.lower.passes.uniform import W, constant_of, made_by
from symshape.rewrite.decompositions.codes import BYTES
from symshape.rewrite.rewriter import Replacement, rewrite
from symshape.symbolic import dims as d

_DEQUANTIZE = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
_QUANTIZE = ("QuantizeLinear", "com.microsoft.QuantizeLinear")
_DEEPEST = 2**31 // 255**2  # a longer sum of products of bytes may not fit in int32
# Within these, no product of two scales and a sum overflows or is subnormal.
_LEAST_SCALE, _GREATEST_SCALE = 2.0**-60, 2.0**40


class Coded(NamedTuple):
    """Bytes, and the constants that give their values. `axis` is None for one of each."""

    codes: Value
    scale: Array
    zero: Array
    axis: int | None

    def transposed(self, w: W, order: Sequence[int]) -> Coded:
        axis = None if self.axis is None else list(order).index(self.axis)
        return self._replace(codes=w.Transpose(self.codes, perm=tuple(order)), axis=axis)

    def dequantised(self, w: W) -> Value:
        parameters = w.constant(self.scale), w.constant(self.zero)
        return w.DequantizeLinear(self.codes, *parameters, axis=self.axis or 0)


def integers(graph: Graph) -> Graph:
    if not any(node.op in _DEQUANTIZE for node in graph.walk()):
        return graph
    return rewrite(graph, _rewrite)


def _rewrite(w: W, node: Node) -> Replacement:
    if node.binds or len(node.outputs) != 1 or node.output.shape is None:
        return None
    if node.op in _QUANTIZE:
        return _same_codes(w, node)
    if (x := _dequantised(w, node.operand(0))) is None:
        return None
    if node.op == "Transpose":
        return x.transposed(w, node.attrs["perm"] or range(len(x.codes.dims))[::-1]).dequantised(w)
    if has_trait(node, Trait.VIEW | Trait.GATHER) and x.axis is None:
        return x._replace(codes=_applied(w, node, x.codes)).dequantised(w)
    if node.op in _PRODUCTS and (weights := _dequantised(w, node.operand(1))) and x.axis is None:
        return _PRODUCTS[node.op](w, node, x, weights)
    return None


def _applied(w: W, node: Node, codes: Value) -> Value:
    return w.results(1, node.op, codes, *node.inputs[1:], **node.attrs)[0]


def _coded(node: Node, codes: Value, floats: Value) -> Coded | None:
    """The parameters of a QuantizeLinear or a DequantizeLinear, if they are ordinary."""
    if node.binds or node.attrs.get("block_size") or node.attrs.get("precision"):
        return None
    given = [constant_of(value) for value in node.inputs[1:] if value is not None]
    try:
        arrays = [tensor.array for tensor in given if tensor is not None]
    except Error:  # a file is absent, which matters only to a run
        return None
    if len(arrays) < len(given) or codes.shape is None or codes.dtype not in BYTES:
        return None
    scale, zero = (*arrays, np.zeros(arrays[0].shape, codes.dtype))[:2]
    if {floats.dtype, scale.dtype.name} != {FLOAT32} or zero.dtype.name != codes.dtype:
        return None
    if not ((scale >= _LEAST_SCALE) & (scale <= _GREATEST_SCALE)).all():
        return None
    if scale.size == zero.size == 1:
        return Coded(codes, scale.reshape(()), zero.reshape(()), None)
    axis = node.attrs["axis"] % max(len(codes.dims), 1)
    fits = scale.shape == zero.shape == codes.dims[axis : axis + 1]
    return Coded(codes, scale, zero, axis) if fits else None


def _dequantised(w: W, value: Value | None) -> Coded | None:
    node = made_by(w, value, *_DEQUANTIZE)
    return _coded(node, node.inputs[0], node.output) if node and node.inputs[0] else None


def _same_codes(w: W, node: Node) -> Replacement:
    """Quantising as before gives the same codes, and the greatest value has the greatest code."""
    (floats, *_), pool = node.inputs, made_by(w, node.operand(0), "MaxPool")
    if pool and (pool.binds or len(pool.outputs) > 1):
        return None
    before = _dequantised(w, pool.operand(0) if pool else floats)
    after = floats and _coded(node, node.output, floats)
    if not before or not after or before.axis is not None or after.axis is not None:
        return None
    if (before.scale, before.zero, before.codes.dtype) != (*after[1:3], after.codes.dtype):
        return None
    return _applied(w, pool, before.codes) if pool else before.codes


def _scaled(w: W, sums: Value, x: Coded, weights: Coded, trailing: int = 0) -> Value:
    factor = x.scale * weights.scale
    return w.Mul(w.cast(sums, FLOAT32), w.constant(factor.reshape(factor.shape + (1,) * trailing)))


def _conv(w: W, node: Node, x: Coded, weights: Coded) -> Replacement:
    shape = weights.codes.dims
    if weights.axis not in (None, 0) or not all(isinstance(size, int) for size in shape):
        return None
    if d.prod(shape[1:]) > _DEEPEST:
        return None
    zeros = w.constant(x.zero), w.constant(weights.zero)
    sums = w.ConvInteger(x.codes, weights.codes, *zeros, **node.attrs)
    y, bias = _scaled(w, sums, x, weights, len(shape) - 2), node.operand(2)
    if bias is None or bias.shape is None:
        return None if bias else y
    return w.Add(y, w.reshape(bias, (*bias.dims, *[1] * (len(shape) - 2))))


def _matmul(w: W, node: Node, x: Coded, weights: Coded) -> Value | None:
    rank = len(weights.codes.dims)
    if min(rank, len(x.codes.dims)) < 2 or weights.axis not in (None, rank - 1):
        return None
    if not w.facts.proves(d.le(x.codes.dims[-1], _DEEPEST)):
        return None
    sums = w.MatMulInteger(x.codes, weights.codes, w.constant(x.zero), w.constant(weights.zero))
    return _scaled(w, sums, x, weights)


def _gemm(w: W, node: Node, x: Coded, weights: Coded) -> Replacement:
    if len(x.codes.dims) != 2 or len(weights.codes.dims) != 2:
        return None
    x = x.transposed(w, (1, 0)) if node.attrs["transA"] else x
    weights = weights.transposed(w, (1, 0)) if node.attrs["transB"] else weights
    if (y := _matmul(w, node, x, weights)) is None:
        return None
    y, bias, beta = w.Mul(y, node.attrs["alpha"]), node.operand(2), node.attrs["beta"]
    return y if bias is None or beta == 0 else w.Add(y, w.Mul(bias, beta))


_PRODUCTS = {"Conv": _conv, "MatMul": _matmul, "Gemm": _gemm}
