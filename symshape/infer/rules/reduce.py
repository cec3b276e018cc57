"""Reductions and running totals."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from symshape.infer import contents
from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.ops import OPS
from symshape.ir.types import Shape, TensorType

_ON_SIZES: dict[str, Callable[[Dim, Dim], Dim]] = {
    "ReduceSum": d.add,
    "ReduceProd": d.mul,
    "ReduceMin": d.minimum,
    "ReduceMax": d.maximum,
}


def reduced(shape: Shape, axes: Collection[int], keepdims: int) -> Shape:
    return tuple(
        1 if i in axes else dim for i, dim in enumerate(shape) if keepdims or i not in axes
    )


@rule(" ".join(op for op in OPS if op.startswith("Reduce")), tracks_contents=True)
def reduce(
    site: Site,
    x: TensorType,
    axes: TensorType | None = None,
    *,
    keepdims: int,
    noop_with_empty_axes: int,
) -> Results:
    listed = [] if axes is None else site.integers(axes)
    if listed is None:
        assert axes is not None
        if keepdims:
            return tuple(1 if dim == 1 else site.fresh(d.maximum(dim, 1)) for dim in x.dims)
        return (None,) * (x.rank - len(site.elements(axes)))
    if not listed and not noop_with_empty_axes:
        if not keepdims and x.shape is None:
            return ()
        listed = list(range(x.rank))
    gone = {site.axis(axis, x.rank) for axis in listed}
    shape = reduced(x.dims, gone, keepdims)
    known = x.contents is not None and x.size != 0 and all(e is not None for e in x.contents.flat)
    if not (known and site.op in _ON_SIZES and x.dtype == "int64"):
        return shape
    combine: Any = np.frompyfunc(_ON_SIZES[site.op], 2, 1)
    result = x.contents
    for axis in gone:
        result = combine.reduce(result, axis, keepdims=True)
    return contents.known(x.dtype, np.ravel(result), shape)  # type: ignore[arg-type]


@rule("ArgMax ArgMin")
def arg_extreme(site: Site, x: TensorType, *, axis: int, keepdims: int, **_: Any) -> Results:
    axis = site.axis(axis, x.rank)
    site.require(d.ge(x.dims[axis], 1), "an empty axis has no extreme", (x, axis))
    return reduced(x.dims, [axis], keepdims)


@rule("CumSum CumProd", tracks_contents=True)
def cumulative(site: Site, x: TensorType, axis: TensorType, *, exclusive: int, **_: Any) -> Results:
    if not isinstance(along := site.scalar(axis), int) or x.shape is None:
        return x.bare()
    length = x.dims[site.axis(along, x.rank)]
    if site.op != "CumSum" or x.span is None or x.span.low != x.span.high:
        return x.bare()
    step = x.span.low  # positions, as a running total of ones
    rising, first = site.facts.decide(d.ge(step, 0)), 0 if exclusive else step
    return TensorType(x.dtype, x.shape, span=contents.span_of_steps(rising, first, step, length))


@rule("LogCumSumExp")
def along_axis(site: Site, x: TensorType, *, axis: int, **_: Any) -> Results:
    if x.shape is not None:
        site.axis(axis, x.rank)
    return x
