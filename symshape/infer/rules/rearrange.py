"""Ops that place elements by a pattern."""

from __future__ import annotations

import math
from typing import Any

from symshape.infer import contents
from symshape.infer.rules.operands import divided, require_dims, stated_sizes
from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.types import TensorType, is_integer


@rule("Trilu")
def trilu(site: Site, x: TensorType, k: TensorType | None = None, **_: Any) -> Results:
    if k is not None:
        site.scalar(k)
    if x.shape is not None:
        site.ranked(x, "the operand", 2, 64)
    return x


@rule("OneHot")
def one_hot(
    site: Site, indices: TensorType, depth: TensorType, values: TensorType, *, axis: int
) -> Results:
    require_dims(site, values, "the pair of values", 2)
    classes = site.scalar(depth)
    if isinstance(classes, float) and math.isfinite(classes):
        classes = int(classes)
    elif isinstance(classes, contents.Ratio) and classes.bottom == 1 and not classes.rounded:
        site.rely_on_float(classes.proviso)
        classes = classes.top
    elif not is_integer(depth.dtype):
        classes = None
    elif classes is None:
        classes = site.size_in(depth, 0)
    if classes is not None:
        site.require(d.ge(classes, 0), "the depth must not be negative", classes)
    axis = site.axis(axis, indices.rank + 1)
    return (*indices.dims[:axis], classes, *indices.dims[axis:])


@rule("DepthToSpace SpaceToDepth")
def blocks(site: Site, x: TensorType, *, blocksize: int, **_: Any) -> Results:
    if blocksize < 1:
        site.fail(f"the block size must be positive, not {blocksize}")
    if x.shape is None:
        return (None,) * 4
    batch, channels, *space = site.ranked(x, "the operand", 4)
    if site.op == "DepthToSpace":
        depth = divided(site, x, 1, blocksize**2, "the area of a block")
        return (batch, depth, *(d.mul(dim, blocksize) for dim in space))
    space = [divided(site, x, axis, blocksize, "the block size") for axis in (2, 3)]
    return (batch, d.mul(channels, blocksize**2), *space)


@rule("ReverseSequence")
def reverse_sequence(
    site: Site, x: TensorType, lengths: TensorType, *, batch_axis: int, time_axis: int
) -> Results:
    if batch_axis == time_axis:
        site.fail("the batch axis and the time axis must differ")
    if x.shape is not None:
        require_dims(site, lengths, "the lengths", site.ranked(x, "the operand", 2, 64)[batch_axis])
    return x


@rule("CenterCropPad")
def center_crop_pad(
    site: Site, x: TensorType, shape: TensorType, *, axes: tuple[int, ...] | None
) -> Results:
    listed = range(x.rank) if axes is None else site.axes(axes, x.rank)
    require_dims(site, shape, "the shape", len(listed))
    sizes = dict(zip(listed, stated_sizes(site, shape, len(listed)), strict=True))
    return tuple(sizes.get(axis, dim) for axis, dim in enumerate(x.dims))


@rule("TensorScatter")
def tensor_scatter(
    site: Site,
    cache: TensorType,
    update: TensorType,
    starts: TensorType | None = None,
    *,
    axis: int,
    **_: Any,
) -> Results:
    if (axis := site.axis(axis, cache.rank)) == 0:
        site.fail("the sequence axis cannot be the batch axis")
    require_dims(site, update, "the update", *cache.dims[:axis], None, *cache.dims[axis + 1 :])
    require_dims(site, starts, "the write indices", cache.dims[0])
    if update.shape is not None:
        fits = d.le(update.dims[axis], cache.dims[axis])
        site.require(fits, "the update must fit the cache", (update, axis), cache.dims[axis])
    return cache
