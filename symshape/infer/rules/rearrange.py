"""Ops that place elements by a pattern."""

from __future__ import annotations

import math
from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.elements import contents
from symshape.infer.rules.operands import divided, require_dims, stated_sizes
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d


@rule("Trilu")
def trilu(context: RuleContext, x: TensorType, k: TensorType | None = None, **_: Any) -> Results:
    if k is not None:
        context.scalar(k)
    if x.shape is not None:
        context.ranked(x, "the operand", 2, 64)
    return x


@rule("OneHot")
def one_hot(
    context: RuleContext, indices: TensorType, depth: TensorType, values: TensorType, *, axis: int
) -> Results:
    require_dims(context, values, "the pair of values", 2)
    classes = context.scalar(depth)
    if isinstance(classes, float) and math.isfinite(classes):
        classes = int(classes)
    elif isinstance(classes, contents.Ratio) and classes.bottom == 1 and not classes.rounded:
        context.rely_on_float(classes.proviso)
        classes = classes.top
    elif not depth.dtype.is_integer:
        classes = None
    elif classes is None:
        classes = context.size_in(depth, 0)
    if classes is not None:
        context.require(d.ge(classes, 0), "the depth must not be negative", classes)
    axis = context.axis(axis, indices.rank + 1)
    return (*indices.dims[:axis], classes, *indices.dims[axis:])


@rule("DepthToSpace SpaceToDepth")
def blocks(context: RuleContext, x: TensorType, *, blocksize: int, **_: Any) -> Results:
    if blocksize < 1:
        context.fail(f"the block size must be positive, not {blocksize}")
    if x.shape is None:
        return (None,) * 4
    batch, channels, *space = context.ranked(x, "the operand", 4)
    if context.op == "DepthToSpace":
        depth = divided(context, x, 1, blocksize**2, "the area of a block")
        return (batch, depth, *(d.mul(dim, blocksize) for dim in space))
    space = [divided(context, x, axis, blocksize, "the block size") for axis in (2, 3)]
    return (batch, d.mul(channels, blocksize**2), *space)


@rule("ReverseSequence")
def reverse_sequence(
    context: RuleContext, x: TensorType, lengths: TensorType, *, batch_axis: int, time_axis: int
) -> Results:
    if batch_axis == time_axis:
        context.fail("the batch axis and the time axis must differ")
    if x.shape is not None:
        require_dims(
            context, lengths, "the lengths", context.ranked(x, "the operand", 2, 64)[batch_axis]
        )
    return x


@rule("CenterCropPad")
def center_crop_pad(
    context: RuleContext, x: TensorType, shape: TensorType, *, axes: tuple[int, ...] | None
) -> Results:
    listed = range(x.rank) if axes is None else context.axes(axes, x.rank)
    require_dims(context, shape, "the shape", len(listed))
    sizes = dict(zip(listed, stated_sizes(context, shape, len(listed)), strict=True))
    return tuple(sizes.get(axis, dim) for axis, dim in enumerate(x.dims))


@rule("TensorScatter")
def tensor_scatter(
    context: RuleContext,
    cache: TensorType,
    update: TensorType,
    starts: TensorType | None = None,
    *,
    axis: int,
    **_: Any,
) -> Results:
    if (axis := context.axis(axis, cache.rank)) == 0:
        context.fail("the sequence axis cannot be the batch axis")
    require_dims(context, update, "the update", *cache.dims[:axis], None, *cache.dims[axis + 1 :])
    require_dims(context, starts, "the write indices", cache.dims[0])
    if update.shape is not None:
        fits = d.le(update.dims[axis], cache.dims[axis])
        context.require(fits, "the update must fit the cache", (update, axis), cache.dims[axis])
    return cache
