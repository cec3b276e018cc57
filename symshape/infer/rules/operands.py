"""What the rules of several families ask of their operands."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from symshape.infer.context import RULES, Results, RuleContext
from symshape.infer.elements import contents
from symshape.ir.ops import OPS
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


def require_dims(
    context: RuleContext, x: TensorType | None, what: str, *dims: Dim | None, reason: str = ""
) -> None:
    """An operand, if it is given, must have these dims. None leaves an axis free."""
    if x is None or x.shape is None:
        return
    context.ranked(x, what, len(dims))
    for axis, dim in enumerate(dims):
        if dim is not None:
            context.same((x, axis), dim, reason or f"{what} must fit the other operands")


def require_one_of(context: RuleContext, x: TensorType, axis: int, what: str, *sizes: Dim) -> None:
    fits = d.any_of(d.eq(x.dims[axis], size) for size in sizes)
    context.require(fits, f"{what} must fit the other operands", (x, axis), sizes[0])


def divided(context: RuleContext, x: TensorType, axis: int, parts: Dim, what: str) -> Dim:
    """The size of each of the equal parts of an axis. `what` names the parts."""
    context.require(d.ge(parts, 1), f"{what} must be positive", parts)
    context.require(d.eq(d.mod(x.dims[axis], parts), 0), f"{what} must divide it", (x, axis), parts)
    return context.facts.simplify(d.floordiv(x.dims[axis], parts))


def like(context: RuleContext, op: str, *operands: TensorType | None, **attrs: Any) -> Results:
    """The results and the requirements of another op, which ignores attributes that it lacks."""
    own = {key: value for key, value in attrs.items() if key in OPS[op].attributes}
    return RULES[op].function(replace(context, op=op), *operands, **OPS[op].complete(own))


def same_shape(context: RuleContext, x: TensorType, *_: TensorType | None, **__: Any) -> Results:
    return x


def stated_sizes(context: RuleContext, x: TensorType, count: int, start: int = 0) -> list[Dim]:
    """Elements `start` to `count` of an operand, as sizes. Nodes that read one share it."""
    known: list[Any] = context.elements(x) if contents.is_small(x.shape) else [None] * count
    for size in known[start:]:
        context.require(size is None or d.ge(size, 0), "a size must not be negative", size)
    return [context.size_in(x, i) if known[i] is None else known[i] for i in range(start, count)]
