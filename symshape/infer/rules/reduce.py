"""Reductions and running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from symshape.base.errors import LimitError
from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.elements import contents
from symshape.infer.elementwise import arithmetic
from symshape.infer.elementwise.spans import unless_it_wraps
from symshape.ir.dtypes import DType
from symshape.ir.operands import reduced
from symshape.ir.ops import OPS, Trait
from symshape.ir.types import Array, TensorType
from symshape.symbolic import dims as d

_ON_SIZES = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMin": "Min", "ReduceMax": "Max"}


@rule(
    " ".join(name for name, op in OPS.items() if Trait.REDUCTION in op.traits), tracks_contents=True
)
def reduce(
    context: RuleContext,
    x: TensorType,
    axes: TensorType | None = None,
    *,
    keepdims: int,
    noop_with_empty_axes: int,
) -> Results:
    listed = [] if axes is None else context.integers(axes)
    if listed is None:
        assert axes is not None
        if keepdims:
            return tuple(1 if dim == 1 else context.fresh(d.maximum(dim, 1)) for dim in x.dims)
        return (None,) * (x.rank - len(context.elements(axes)))
    if not listed and not noop_with_empty_axes:
        if not keepdims and x.shape is None:
            return ()
        listed = list(range(x.rank))
    gone = {context.axis(axis, x.rank) for axis in listed}
    shape = reduced(x.dims, gone, keepdims)
    if context.op in ("ReduceMin", "ReduceMax") and _are_positive_numbers(x):
        result = x.contents  # torchvision finds the largest image so, in floats
    else:
        result = _exact_elements(x)
    if context.op not in _ON_SIZES or result is None:
        return shape
    for axis in gone:
        result = _step(context, _ON_SIZES[context.op], x.dtype).reduce(result, axis, keepdims=True)
    return contents.known(x.dtype, np.ravel(result), shape)


def _are_positive_numbers(x: TensorType) -> bool:
    known = [] if x.contents is None else list(x.contents.flat)
    return bool(known) and all(isinstance(e, float) and e > 0 for e in known)


def _exact_elements(x: TensorType) -> Array | None:
    """Known elements that give one result, in whichever order a runtime combines them."""
    if x.contents is None or not x.contents.size or x.dtype == "bool":
        return None
    elements = list(x.contents.flat)
    if x.dtype.is_float:  # TensorFlow's exporter multiplies sizes as floats
        if not any(isinstance(element, contents.Ratio) for element in elements):
            return None
        ratios = [None if e is None else arithmetic.as_ratio(e) for e in elements]
        elements = [r if r and r.bottom == 1 and d.ge(r.top, 0) is True else None for r in ratios]
    return None if any(e is None for e in elements) else contents.array(elements, x.dims)


def _step(context: RuleContext, op: str, dtype: DType) -> Any:
    def combine(*pair: Any) -> Any:
        try:
            return arithmetic.apply(context, op, dtype, pair, {})
        except LimitError:
            return None

    return np.frompyfunc(combine, 2, 1)


@rule("ArgMax ArgMin")
def arg_extreme(
    context: RuleContext, x: TensorType, *, axis: int, keepdims: int, **_: Any
) -> Results:
    axis = context.axis(axis, x.rank)
    context.require(d.ge(x.dims[axis], 1), "an empty axis has no extreme", (x, axis))
    return reduced(x.dims, [axis], keepdims)


@rule("CumSum CumProd", tracks_contents=True)
def cumulative(
    context: RuleContext, x: TensorType, axis: TensorType, *, exclusive: int, reverse: int
) -> Results:
    if not isinstance(along := context.scalar(axis), int) or x.shape is None:
        return x.bare()
    length = x.dims[context.axis(along, x.rank)]
    if not exclusive and not reverse and (elements := _exact_elements(x)) is not None:
        step = _step(context, "Add" if context.op == "CumSum" else "Mul", x.dtype)
        return TensorType(x.dtype, x.shape, contents=step.accumulate(elements, along))
    if context.op != "CumSum" or x.span is None or x.span.low != x.span.high:
        return x.bare()
    step = x.span.low  # positions, as a running total of ones
    rising, first = context.facts.decide(d.ge(step, 0)), 0 if exclusive else step
    span = contents.span_of_steps(rising, first, step, length)
    return TensorType(x.dtype, x.shape, span=unless_it_wraps(context, span, x.dtype))


@rule("LogCumSumExp")
def along_axis(context: RuleContext, x: TensorType, *, axis: int, **_: Any) -> Results:
    if x.shape is not None:
        context.axis(axis, x.rank)
    return x
