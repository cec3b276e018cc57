"""Selections by value, and running totals, in the forms and dtypes that their algorithms take."""

from __future__ import annotations

from typing import Any

from symshape.base.faults import Fault
from symshape.ir.dtypes import BOOL, INT64, UINT64, DType
from symshape.ir.graph import Node, Value
from symshape.ir.types import TensorType
from symshape.lower.lowerings.registry import lowering
from symshape.lower.lowerings.sizes import W, add_node, bind
from symshape.rewriting.rewriter import Replacement
from symshape.symbolic import dims as d


def _wide(dtype: DType) -> DType:
    """An integer wraps alike whether it is narrowed at each step or at the end."""
    return dtype.compute if dtype.is_float or dtype == UINT64 else INT64


@lowering("ArgMax ArgMin")
def arg_extreme(
    w: W, node: Node, x: Value, *, axis: int, select_last_index: int, **_: Any
) -> Value:
    """NaN is the extreme of any line that has one."""
    axis, x = axis % len(x.dims), w.cast(x, x.dtype.compute)
    length, extreme = x.dims[axis], (w.ReduceMax if node.op == "ArgMax" else w.ReduceMin)(x, [axis])
    found = w.Or(w.Equal(x, extreme), w.IsNaN(x)) if x.dtype.is_float else w.Equal(x, extreme)
    places = w.reshape(w.positions(length), (length, *[1] * (len(x.dims) - 1 - axis)))
    if select_last_index:
        place = w.ReduceMax(w.Where(found, places, 0), [axis])
    else:
        place = w.ReduceMin(w.Where(found, places, length), [axis])
    return w.reshape(place, node.output.dims)


@lowering("CumSum CumProd")
def running(w: W, node: Node, x: Value, axis: Value, **attrs: Any) -> Replacement:
    if _wide(x.dtype) == x.dtype or x.dtype == BOOL:
        return None
    return w.cast(w.results(1, node.op, w.cast(x, _wide(x.dtype)), axis, **attrs)[0], x.dtype)


@lowering("TopK")
def top_k(w: W, node: Node, x: Value, k: Value, *, axis: int, **_: Any) -> Replacement:
    if not node.binds and _wide(x.dtype) == x.dtype:
        return None
    if node.binds:
        k = w.reshape(k, ())
        valid = w.And(w.GreaterOrEqual(k, 0), w.LessOrEqual(k, x.dims[axis]))
        bind(w, node, lambda *_: k, [(valid, Fault.BAD_COUNT)])
    wide, shape = w.cast(x, _wide(x.dtype)), node.output.dims
    types = TensorType(wide.dtype, shape), TensorType(INT64, shape)
    values, indices = add_node(w, node, *types, inputs=(wide, w.sizes([shape[axis]])), binds=())
    return w.cast(values, x.dtype), indices


@lowering("NonZero")
def non_zero(w: W, node: Node, x: Value) -> Replacement:
    return None if x.dtype == BOOL else add_node(w, node, inputs=(w.cast(x, BOOL),))


@lowering("Compress")
def compress(w: W, node: Node, x: Value, mask: Value, *, axis: int | None) -> Value:
    if axis is None:
        x, axis = w.reshape(x, (x.tensor.size,)), 0
    if not w.facts.proves(d.le(mask.dims[0], x.dims[axis])):
        mask = w.slice(mask, 0, 0, x.dims[axis])
    count, binds = node.output.dims[axis], tuple(b._replace(axis=1) for b in node.binds)
    changes = {"op": "NonZero", "inputs": (mask,), "attrs": {}, "binds": binds}
    (places,) = add_node(w, node, TensorType(INT64, (1, count)), **changes)
    return w.Gather(x, w.reshape(places, (count,)), axis=axis)
