"""Names in place of formulas that grow too long, so that inference always goes on."""

from __future__ import annotations

import math
from dataclasses import replace

from symshape.base import limits
from symshape.base.errors import LimitError
from symshape.infer.context import RuleContext
from symshape.ir.types import Shape, TensorType, Type, dims_in
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim
from symshape.symbolic.dims.expressions import memoized
from symshape.symbolic.dims.polynomial import terms


def shortened(context: RuleContext, result: Type, longest: int) -> Type:
    """With a name for each new dim that is too long to read, or to prove anything of."""
    if not isinstance(result, TensorType) or not result.shape:
        return result
    if long := {dim for dim in result.shape if d.size(dim) > longest}:
        long.difference_update(*map(dims_in, filter(None, context.types)))
    if not _can_be_counted(result.shape):
        long.update(dim for dim in result.shape if len(terms(dim)) > 1)
    if not long:
        return result
    return replace(result, shape=tuple(_name(context, x) if x in long else x for x in result.shape))


@memoized
def _can_be_counted(shape: Shape) -> bool:
    """Whether the product of the dims, which later steps expand, leaves room within the limits."""
    room = limits.FORMULA_SIZE // 2
    if math.prod(len(terms(dim)) for dim in shape) * sum(map(d.size, shape)) <= room:
        return True
    try:
        return d.size(d.prod(shape)) <= room
    except LimitError:
        return False


def _name(context: RuleContext, formula: Dim) -> Dim:
    """Only its numeric bounds are kept: others would be as long as the formula."""
    low, high = context.facts.interval(formula)
    most = high if isinstance(high, int) else None
    return context.shared(("formula", formula), most, int(max(low, 0)))
