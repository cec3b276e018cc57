"""Broadcasting, and the ops whose shapes are equal unless empty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symshape.base.errors import LimitError
from symshape.infer.context import Axis, Results, RuleContext, rule
from symshape.infer.elements import contents
from symshape.infer.elementwise import arithmetic
from symshape.infer.elementwise.spans import span_after
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.ops import OPS, Trait
from symshape.ir.types import Array, Shape, TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, nodes
from symshape.symbolic.dims.conditions import parts_of
from symshape.symbolic.dims.expressions import order_key
from symshape.symbolic.simplify import WIDEST_BROADCAST


def _compatible(a: Dim, b: Dim) -> Cond:
    return d.any_of([d.eq(a, b), d.eq(a, 1), d.eq(b, 1)])


def broadcast_dim(context: RuleContext, a: Dim, b: Dim, *sizes: Dim | Axis) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if context.builder.root.guesses:
        context.builder.may_broadcast(a, b, context.origin)
        a, b = context.facts.simplify(a), context.facts.simplify(b)
    left, right = parts_of(nodes.Broadcast, a), parts_of(nodes.Broadcast, b)
    few = len({*left, *right}) <= WIDEST_BROADCAST + 1
    if not (few and all(context.facts.proves(_compatible(p, q)) for p in left for q in right)):
        context.require(
            _compatible(a, b), "the sizes must be equal, or one of them 1", *sizes or (a, b)
        )
    a, b = sorted(
        map(context.facts.simplify, (a, b)), key=lambda x: (not isinstance(x, int), d.size(x))
    )
    for this, other in ((a, b), (b, a)) if few else ():
        if context.facts.proves(d.implies(d.eq(this, 1), d.eq(other, 1))):
            return this
    # The order is free now that the two agree; a fixed one lets later broadcasts cancel.
    return d.broadcast(*sorted((a, b), key=lambda x: (-d.size(x), order_key(x))))


def broadcast(context: RuleContext, *operands: TensorType, skip: int = 0) -> Shape:
    """The broadcast of the operands' dims, but for the last `skip` of each."""
    shapes = [x.dims[: -skip or None] for x in operands]
    if not any(shapes[1:]):
        return shapes[0]
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes)), 0):
        dim: Dim = 1
        source: Dim | Axis = 1
        for x, shape in zip(operands, shapes, strict=True):
            if len(shape) < -axis or shape[axis] is dim:
                continue
            if isinstance(dim, int) and dim == 1:
                dim, source = shape[axis], (x, axis - skip)
            elif shape[axis] != dim:
                dim = broadcast_dim(context, dim, shape[axis], source, (x, axis - skip))
                source = (x, axis - skip) if dim == shape[axis] else source
        result.append(dim)
    return tuple(result)


def broadcast_onto(context: RuleContext, x: TensorType, shape: Sequence[Dim], what: str) -> None:
    """Require that `x` broadcasts to `shape` without enlarging it."""
    if x.shape is None:
        return
    context.ranked(x, what, 0, len(shape))
    for axis in range(-x.rank, 0):
        context.builder.may_broadcast(x.dims[axis], shape[axis], context.origin)
        fits = d.any_of([d.eq(x.dims[axis], shape[axis]), d.eq(x.dims[axis], 1)])
        context.require(fits, f"{what} must broadcast to the result", (x, axis), shape[axis])


def equal_or_zero(a: Dim, b: Dim) -> Cond:
    return d.any_of([d.eq(a, b), d.eq(a, 0), d.eq(b, 0)])


def equal_unless_empty(context: RuleContext, x: TensorType, y: TensorType) -> Shape:
    """Require equal dims on each axis where neither is 0. Gives `x`'s, unless only `y` is empty."""
    context.ranked(y, "the second operand", x.rank)
    for axis, (a, b) in enumerate(zip(x.dims, y.dims, strict=True)):
        reason = "the sizes must be equal, or one of them 0"
        context.require(equal_or_zero(a, b), reason, (x, axis), (y, axis))
    only_y_is_empty = d.all_of([d.ge(x.size, 1), d.eq(y.size, 0)])
    return tuple(d.select(only_y_is_empty, b, a) for a, b in zip(x.dims, y.dims, strict=True))


@rule(
    " ".join(name for name, op in OPS.items() if Trait.ELEMENTWISE in op.traits),
    tracks_contents=True,
)
def elementwise(context: RuleContext, *operands: TensorType | None, **attrs: Any) -> Results:
    given = [x for x in operands if x is not None]
    dtype, first = context.dtypes[0], given[0]
    if context.op == "BitCast" and first.dtype != UNKNOWN_DTYPE and first.dtype.bits != dtype.bits:
        context.fail(f"{first.dtype} and {dtype} differ in width")
    if context.op == "Clip":
        for bound in given[1:]:
            context.scalar(bound)
        return _clip(context, first, *operands[1:])
    if Trait.ONE_WAY in OPS[context.op].traits:
        for slot, other in zip(OPS[context.op].operands[1:], operands[1:], strict=False):
            if other is not None:
                broadcast_onto(context, other, first.dims, f"the {slot.name}")
        return first.bare()
    if all(x.shape == () for x in given[1:]) and first.shape is None:
        return TensorType(dtype, None, first.count)
    shape = broadcast(context, *given)
    known = _contents(context, context.op, list(map(context.informed, given)), shape, attrs)
    span = span_after(context, context.op, given, dtype) if known is None else None
    return TensorType(dtype, shape, contents=known, span=span)


def _clip(
    context: RuleContext,
    x: TensorType,
    low: TensorType | None = None,
    high: TensorType | None = None,
) -> TensorType:
    for op, bound in (("Max", low), ("Min", high)):
        if bound is not None:
            scalar = contents.reshaped(bound, ())
            known = None if x.shape is None else _contents(context, op, [x, scalar], x.shape, {})
            span = None if x.shape is None else span_after(context, op, [x, scalar], x.dtype)
            x = TensorType(x.dtype, x.shape, x.count, known, span)
    return x


def _contents(
    context: RuleContext,
    op: str,
    operands: Sequence[TensorType],
    shape: Shape,
    attrs: Mapping[str, Any],
) -> Array | None:
    needed = operands[:1] if op == "Where" else operands
    if op not in arithmetic.OPS or any(x.contents is None for x in needed):
        return None
    arrays = [contents.elements_of(x) for x in operands]
    if not contents.is_small(shape) or any(array is None for array in arrays):
        return None
    dtype = operands[op == "Where"].dtype
    rows = np.broadcast(*arrays) if len(arrays) > 1 else zip(np.ravel(arrays[0]))  # type: ignore[arg-type]
    try:
        return contents.array(
            (arithmetic.apply(context, op, dtype, row, attrs) for row in rows), shape
        )
    except LimitError:
        return None


@rule("CastLike", tracks_contents=True)
def cast_like(context: RuleContext, x: TensorType, like: TensorType, **_: Any) -> Results:
    known = (
        None if x.shape is None else _contents(context, "Cast", [x], x.shape, {"to": like.dtype})
    )
    return TensorType(like.dtype, x.shape, x.count, known)


@rule("Swiglu")
def swiglu(context: RuleContext, x: TensorType, y: TensorType | None = None) -> Results:
    if y is not None:
        return equal_unless_empty(context, x, y)
    *leading, last = context.ranked(x, "a single operand", 1, 64)
    context.require(d.eq(d.mod(last, 2), 0), "the last axis must be even", (x, -1))
    return (*leading, d.floordiv(last, 2))


@rule("SwiGLU GeGLU")
def gated(context: RuleContext, a: TensorType, b: TensorType, **_: Any) -> Results:
    context.ranked(b, "the second operand", a.rank)
    return tuple(context.same((a, i), (b, i), "the shapes must be equal") for i in range(a.rank))
