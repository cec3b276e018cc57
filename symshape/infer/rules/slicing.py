"""Slice, whose bounds count from either end and are clamped."""

from __future__ import annotations

from typing import Any

import numpy as np

from symshape.base.errors import LimitError
from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.elements import contents, provenance
from symshape.ir.slices import FAR, Window, window
from symshape.ir.types import Array, ElementSpan, TensorType
from symshape.symbolic import dims as d


@rule("Slice", tracks_contents=True)
def slice_(
    context: RuleContext,
    x: TensorType,
    starts: TensorType,
    ends: TensorType,
    axes: TensorType | None = None,
    steps: TensorType | None = None,
) -> Results:
    if not contents.is_small(starts.shape) or not contents.is_small(ends.shape):
        return tuple(context.fresh(dim) for dim in x.dims)
    begins = context.elements(starts)
    listed = list(range(len(begins))) if axes is None else context.integers(axes)
    if listed is None:
        return tuple(context.fresh(dim) for dim in x.dims)
    strides = [1] * len(begins) if steps is None else context.elements(steps)
    if not len(begins) == ends.size == len(listed) == len(strides):
        context.fail("starts, ends, axes and steps must be equally long")
    shape = list(x.dims)
    windows: dict[int, Any] = {}
    bounds = zip(context.axes(listed, x.rank), begins, context.elements(ends), strides, strict=True)
    for index, (axis, start, end, step) in enumerate(bounds):
        context.require(step is None or d.ne(step, 0), "a step must not be 0", step)
        forward = None if step is None else context.facts.decide(d.ge(step, 0))
        if start is None or end is None or forward is None:
            given = ((operand, index) for operand in (starts, ends, steps))
            size = context.decided_by(shape[axis], *given, high=shape[axis])
            shape[axis], windows[axis] = size, (None,)
            continue
        for bound in (start, end):
            if isinstance(bound, int) and FAR <= abs(bound) < 1 << 62:
                context.rely_on(
                    d.lt(shape[axis], abs(bound)), f"{bound} is taken as the axis's end"
                )
        try:
            windows[axis] = window(context.facts, shape[axis], start, end, step, forward)
            shape[axis] = windows[axis].length
        except LimitError:  # clamping repeats each bound many times over
            shape[axis], windows[axis] = context.fresh(shape[axis]), (None,)

    def take(array: Array) -> Array:
        for axis, (first, length, step) in windows.items():
            array = array.take(first + step * np.arange(length), axis)
        return array

    numbers = all(isinstance(part, int) for parts in windows.values() for part in parts)
    if not (numbers and x.contents is not None) and (span := _span(context, x, windows)):
        return TensorType(x.dtype, tuple(shape), span=span)
    if not numbers:
        x = TensorType(x.dtype, x.shape, span=x.span)
    return contents.moved(x, tuple(shape), take, whole=False)


def _span(context: RuleContext, x: TensorType, windows: dict[int, Any]) -> ElementSpan | None:
    """The ends of a range of positions, such as `positions[:, past:total]`."""
    if not x.dtype.is_integer or len(windows) != 1:
        return None
    ((axis, taken),) = windows.items()
    if not isinstance(taken, Window) or x.size != x.dims[axis]:
        return None
    if (line := provenance.progression(context.builder.numbering, context.value_of(x))) is None:
        return None
    first, step = d.add(line[0], d.mul(line[1], taken.first)), d.mul(line[1], taken.step)
    return contents.span_of_steps(context.facts.decide(d.ge(step, 0)), first, step, taken.length)
