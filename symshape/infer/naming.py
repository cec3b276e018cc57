"""Names in place of formulas that grow too long, so that inference always goes on."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from symshape.base import limits
from symshape.base.errors import LimitError
from symshape.infer.context import RuleContext
from symshape.infer.elements import contents
from symshape.ir.types import Shape, TensorType, Type, dims_in
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim
from symshape.symbolic.dims.nodes import memoized
from symshape.symbolic.dims.polynomial import terms

if TYPE_CHECKING:
    from symshape.infer.builder import Builder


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


def outline(context: RuleContext, apart: Builder) -> list[Type]:
    """The results of a rule whose formulas passed the limits, with a name for each of them.

    The rule runs again in the empty graph `apart`, with a symbol for each formula. What it requires
    there is lost, but a node that binds a size runs in its kernel, which checks its own operands.
    The list is empty if that does not help.
    """
    stand_ins: dict[Dim, Dim] = {}

    def stand_in(dim: Dim) -> Dim:
        if isinstance(dim, int):
            return dim
        if d.is_condition(dim):
            return d.ge(stand_in(d.select(dim, 1, 0)), 1)
        if dim not in stand_ins:
            size, signed = apart.symbols.fresh("size"), context.facts.interval(dim)[0] < 0
            stand_ins[dim] = d.sub(size, apart.symbols.fresh("size")) if signed else size
        return stand_ins[dim]

    types = (None if x is None else contents.map_dims(x, stand_in) for x in context.types)
    operands = [None if type_ is None else apart.input("", type_) for type_ in types]
    node = apart.add(
        context.op, operands, context.attrs, context.origin, [""] * len(context.dtypes)
    )
    context.created.clear()
    context.learnt.clear()
    names: dict[Dim, Dim] = defaultdict(context.fresh)
    results: list[Type] = []
    for value in node.outputs:
        if not isinstance(value.type, TensorType):
            return []
        shape = value.shape and tuple(x if isinstance(x, int) else names[x] for x in value.shape)
        results.append(TensorType(value.dtype, shape))
    return results if names else []
