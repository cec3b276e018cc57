"""Gathers and scatters."""

from __future__ import annotations

from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.elements import contents
from symshape.ir.types import TensorType, UnknownShapeError
from symshape.symbolic import dims as d


def require_in_range(context: RuleContext, x: TensorType, axis: int, indices: TensorType) -> None:
    """Indices whose ends are known bound the axis; any index at all needs an element."""
    if indices.shape is None:
        return
    some, size = d.ge(indices.size, 1), x.dims[axis]
    span = contents.span_of(indices)
    if span is None:
        context.require(d.implies(some, d.ge(size, 1)), "an empty axis has no index", (x, axis))
        return
    inside = d.all_of([d.lt(span.high, size), d.ge(span.low, d.neg(size))])
    extreme = span.low if context.facts.proves(d.lt(span.high, 0)) else span.high
    context.require(d.implies(some, inside), "every index must be in range", extreme, (x, axis))


@rule("Gather", tracks_contents=True)
def gather(context: RuleContext, x: TensorType, indices: TensorType, *, axis: int) -> Results:
    axis = context.axis(axis, x.rank)
    shape = (*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :])
    positions = context.integers(indices) if x.contents is not None else None
    if positions is None or not all(-x.dims[axis] <= at < x.dims[axis] for at in positions):
        require_in_range(context, x, axis, indices)
        return shape
    return contents.moved(
        x, shape, lambda array: array.take(positions, axis).reshape(shape), whole=False
    )


def _require_inside(context: RuleContext, x: TensorType, indices: TensorType, axis: int) -> None:
    context.ranked(indices, "the indices", x.rank)
    axis = context.axis(axis, x.rank)
    require_in_range(context, x, axis, indices)
    for other in range(x.rank):
        if other != axis:
            fits = d.implies(d.ge(indices.size, 1), d.le(indices.dims[other], x.dims[other]))
            context.require(
                fits, "the indices must not outgrow the data", (indices, other), (x, other)
            )


@rule("GatherElements")
def gather_elements(
    context: RuleContext, x: TensorType, indices: TensorType, *, axis: int
) -> Results:
    if x.shape is not None and indices.shape is not None:
        _require_inside(context, x, indices, axis)
    return indices


def _addressed(
    context: RuleContext, x: TensorType, indices: TensorType, batch: int
) -> tuple[Any, ...]:
    """The shape of what the rows of `indices` pick from `x`."""
    *leading, depth = context.ranked(indices, "the indices", batch + 1, 64)
    if not isinstance(depth, int):
        raise UnknownShapeError
    context.ranked(x, "the data", batch + depth, 64)
    for axis in range(batch):
        leading[axis] = context.same((x, axis), (indices, axis), "the batch sizes must be equal")
    for axis in range(batch, batch + depth):
        occupied = d.implies(d.ge(indices.size, 1), d.ge(x.dims[axis], 1))
        context.require(occupied, "an empty axis has no index", (x, axis))
    return (*leading, *x.dims[batch + depth :])


@rule("GatherND")
def gather_nd(
    context: RuleContext, x: TensorType, indices: TensorType, *, batch_dims: int
) -> Results:
    return _addressed(context, x, indices, batch_dims)


def _require_updates(context: RuleContext, updates: TensorType, shape: tuple[Any, ...]) -> None:
    context.ranked(updates, "the updates", len(shape))
    for axis, dim in enumerate(shape):
        context.same((updates, axis), dim, "there must be one update for each index")


def _scattered(
    context: RuleContext, x: TensorType, indices: TensorType, updates: TensorType, reduction: str
) -> TensorType:
    """A small vector keeps its contents, so that `shape[1] = n` resolves."""
    if x.contents is None or x.rank != 1 or reduction != "none":
        return x.bare()
    elements, positions = list(x.contents), context.integers(indices) or []
    places = {at % len(elements) for at in positions if -len(elements) <= at < len(elements)}
    if not (contents.is_small(updates.shape) and len(places) == len(positions) == updates.size > 0):
        return x.bare()
    for at, update in zip(positions, context.elements(updates), strict=True):
        elements[at] = update
    return contents.known(x.dtype, elements)


@rule("ScatterElements", tracks_contents=True)
def scatter_elements(
    context: RuleContext,
    x: TensorType,
    indices: TensorType,
    updates: TensorType,
    *,
    axis: int,
    reduction: str,
) -> Results:
    if None not in (x.shape, indices.shape, updates.shape):
        _require_inside(context, x, indices, axis)
        _require_updates(context, updates, indices.dims)
    return _scattered(context, x, indices, updates, reduction)


@rule("ScatterND", tracks_contents=True)
def scatter_nd(
    context: RuleContext, x: TensorType, indices: TensorType, updates: TensorType, *, reduction: str
) -> Results:
    ranked = None not in (x.shape, indices.shape, updates.shape)
    if ranked and (not indices.dims or isinstance(indices.dims[-1], int)):
        _require_updates(context, updates, _addressed(context, x, indices, 0))
    return _scattered(context, x, indices, updates, reduction)
