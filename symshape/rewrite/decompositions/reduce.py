"""Reductions in terms of ReduceSum and ReduceMax."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from symshape.ir.graph import Node, Value
from symshape.ir.operands import reduced_axes
from symshape.rewrite.decompositions.registry import W, composite, widened
from symshape.symbolic import dims as d


def total(w: W, x: Value, axes: Sequence[int]) -> Value:
    return w.ReduceSum(x, list(axes)) if axes else x


def peak(w: W, x: Value, axes: Sequence[int]) -> Value:
    return w.ReduceMax(x, list(axes)) if axes else x


def mean(w: W, x: Value, axes: Sequence[int]) -> Value:
    return w.Div(total(w, x, axes), d.prod(x.dims[axis] for axis in axes))


def centred(w: W, x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The deviations from the mean, and the mean."""
    rough = mean(w, x, axes)
    offset = w.Sub(x, rough)
    error = mean(w, offset, axes)  # of the rough mean, which may dwarf the true deviations
    # An infinite mean has no error.
    return w.Sub(offset, error), w.Where(w.IsNaN(error), rough, w.Add(rough, error))


def log_total_exp(w: W, shifted: Value, axes: Sequence[int]) -> Value:
    """`log(sum(exp(shifted)))` where the largest is 0. Its 1 would swamp the other terms."""
    ones = w.Cast(w.Equal(shifted, 0), to=shifted.dtype)
    others = total(w, w.Sub(w.Exp(shifted), ones), axes)
    return w.Log1p(w.Add(others, w.Sub(total(w, ones, axes), 1)))


def logsumexp(w: W, x: Value, axes: Sequence[int]) -> Value:
    largest = peak(w, x, axes)
    shift = w.Where(w.Less(w.Abs(largest), math.inf), largest, 0)  # inf - inf would be nan
    return w.Add(log_total_exp(w, w.Sub(x, shift), axes), shift)


_FORMULAS: dict[str, Callable[[W, Value, Sequence[int]], Value]] = {
    "ReduceMean": mean,
    "ReduceLogSumExp": logsumexp,
    "ReduceSumSquare": lambda w, x, axes: total(w, w.Mul(x, x), axes),
    "ReduceL1": lambda w, x, axes: total(w, w.Abs(x), axes),
    "ReduceL2": lambda w, x, axes: w.Sqrt(total(w, w.Mul(x, x), axes)),
    "ReduceLogSum": lambda w, x, axes: w.Log(total(w, x, axes)),
}


@composite(" ".join(_FORMULAS))
def reduction(w: W, node: Node, x: Value, *_axes: Any, **_: Any) -> Value | None:
    axes = reduced_axes(node)
    if axes is None or not x.dtype.is_float:
        return None
    result = _FORMULAS[node.op](w, widened(w, x), axes)
    return w.reshape(w.cast(result, x.dtype), node.output.dims)
