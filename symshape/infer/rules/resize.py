"""Resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.elements import contents
from symshape.infer.elements.contents import Ratio
from symshape.infer.elementwise.arithmetic import as_ratio, ratio_in
from symshape.infer.rules.operands import require_dims, stated_sizes
from symshape.ir.dtypes import FLOAT32
from symshape.ir.scaling import keeping_aspect, scaled_size
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim

_EXACT = 1 << 24  # float32 holds every integer up to here
_LARGEST_DENOMINATOR = 1024
_CHUNK = 1 << 16


@rule("Resize")
def resize(
    context: RuleContext,
    x: TensorType,
    roi: TensorType | None = None,
    scales: TensorType | None = None,
    sizes: TensorType | None = None,
    *,
    axes: tuple[int, ...] | None,
    keep_aspect_ratio_policy: str,
    coordinate_transformation_mode: str,
    **_: Any,
) -> Results:
    shape = list(x.dims)
    along = context.axes(axes, x.rank) if axes else list(range(x.rank))
    given = [
        part for part in (scales, sizes) if part is not None and (not part.shape or part.size != 0)
    ]
    if len(given) == 2 and not all(contents.is_small(part.shape) for part in given):
        return tuple(None if axis in along else dim for axis, dim in enumerate(shape))
    if len(given) != 1:
        context.fail("it takes either scales or sizes")
    require_dims(
        context, given[0], "the scales or sizes", len(along), reason="each axis takes one value"
    )
    if coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None and roi.size != 0:
        require_dims(
            context, roi, "roi", 2 * len(along), reason="each axis takes a start and an end"
        )
    values: list[Any] = [None] * len(along)
    if given[0] is sizes and keep_aspect_ratio_policy == "stretch":
        values = stated_sizes(context, given[0], len(along))
    elif given[0].contents is not None:
        values = context.elements(given[0])
    before = [shape[axis] for axis in along]
    after: Sequence[Dim]
    if given[0] is scales:
        after = [_scaled(context, dim, scale) for dim, scale in zip(before, values, strict=True)]
    else:
        after = _sized(context, before, values, keep_aspect_ratio_policy)
    for axis, dim in zip(along, after, strict=True):
        shape[axis] = dim
    return tuple(shape)


def _sized(
    context: RuleContext, before: Sequence[Dim], targets: Sequence[Any], policy: str
) -> Sequence[Dim]:
    for dim, target in zip(before, targets, strict=True):
        if target is not None and target != dim and target not in context.created:
            context.require(d.ge(target, 0), "a size must not be negative", target)
            if policy != "not_larger":
                possible = d.any_of([d.ge(dim, 1), d.eq(target, 0)])
                context.require(possible, "an empty axis cannot grow", dim, target)
    if policy == "stretch":
        return targets
    if all(isinstance(size, int) for size in (*before, *targets)):
        return keeping_aspect(list(map(int, before)), targets, policy)[1]
    # float32 may overshoot a target, but only a huge one.
    bounded = [isinstance(target, int) and target < _EXACT // 8 for target in targets]
    if policy == "not_larger":
        return [context.fresh(t if ok else None) for t, ok in zip(targets, bounded, strict=True)]
    return [context.fresh(low=t if ok else 0) for t, ok in zip(targets, bounded, strict=True)]


def _scaled(context: RuleContext, dim: Dim, scale: float | Ratio | None) -> Dim:
    if scale is None or (isinstance(scale, Ratio) and scale.rounded):
        return 0 if dim == 0 else context.fresh()
    if isinstance(scale, Ratio):
        context.require(d.ge(scale.top, 1), "a scale must be positive", scale.top)
        return context.fresh() if (size := _times(context, dim, scale)) is None else size
    if not 0 < scale < math.inf:
        context.fail(f"a scale must be positive and finite, not {scale}")
    if isinstance(dim, int):
        return scaled_size(dim, scale)
    if scale == 1:
        return dim
    if ratio := as_ratio(scale):
        if (size := _times(context, dim, ratio)) is not None:
            return size
    elif fraction := _fraction_with_same_floors(scale):
        top = d.mul(dim, fraction.numerator)
        if (fits := context.bounded(top, -_EXACT, _EXACT)) is not None:
            context.rely_on_float(fits)
            return d.floordiv(top, fraction.denominator)
    margin = scale * 4 / _EXACT
    low, high = math.floor((scale - margin) * 100), math.ceil((scale + margin) * 100)
    return context.fresh(d.floordiv(d.mul(dim, high), 100), d.floordiv(d.mul(dim, low), 100))


def _times(context: RuleContext, dim: Dim, scale: Ratio) -> Dim | None:
    """`dim` times a scale that float32 holds exactly, if it holds the product too."""
    size = ratio_in(context, dim, 1, FLOAT32, scale)
    product = size and ratio_in(context, d.mul(dim, scale.top), scale.bottom, FLOAT32, size)
    if product is None:
        return None
    context.rely_on_float(product.proviso)
    return d.floordiv(product.top, product.bottom)


@lru_cache(maxsize=256)
def _fraction_with_same_floors(scale: float) -> Fraction | None:
    """The `p/q` that rounds to `scale`, if scaling `n` gives `n*p//q` for all `n*p <= 2**24`.

    A scale that was rounded down is left out: at `n = q` the true product falls short of `p`, so
    the runtime's rounding decides. One rounded up is never too small, and it is too large only if
    the last `n` before a step of the formula already reaches that step. Two roundings of 2**-24
    cannot do that in the lower half of the range; the upper half is tried, step by step.
    """
    fraction = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
    if not 0 < fraction <= scale or np.float32(fraction) != scale:
        return None
    p, q = fraction.as_integer_ratio()
    for last in range(_EXACT // q + 1, _EXACT // (2 * q) - 2, -_CHUNK):
        steps = np.arange(max(last - _CHUNK, 0), last) + 1
        sizes = np.minimum(steps * q - 1, _EXACT) // p
        if (sizes.astype(np.float32) * np.float32(scale) >= steps).any():
            return None
    return fraction
