"""Reshape, where a 0 may copy a dim and a -1 is inferred."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.elements import contents
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim


@rule("Reshape", tracks_contents=True)
def reshape(context: RuleContext, x: TensorType, shape: TensorType, *, allowzero: int) -> Results:
    counted = x.shape is not None or x.count is not None
    if not contents.is_small(shape.shape):
        return TensorType(x.dtype, None, x.size if counted else None)
    context.ranked(shape, "the shape", 1)
    target = context.elements(shape)
    inferred = [size for size in target if isinstance(size, int)].count(-1)
    if inferred > 1:
        context.fail("only one size may be -1")
    for size in target:
        if size is not None and not (isinstance(size, int) and size >= -1):
            context.require(d.ge(size, inferred - 1), "a size must not be negative", size)
    dims: list[Any] = [
        _copied(context, x, size, axis, allowzero) for axis, size in enumerate(target)
    ]
    # Each of these is, or at some sizes may be, the one to infer.
    holes = [
        i for i, dim in enumerate(dims) if dim is None or not context.facts.proves(d.ge(dim, 0))
    ]
    unknown = any(dim is None for dim in dims)
    if holes and (not counted or (unknown and not _fixed_by_count(context, dims, holes))):
        return tuple(None if axis in holes else dim for axis, dim in enumerate(dims))
    for a, b in itertools.combinations((dims[hole] for hole in holes), 2):
        context.require(d.any_of([d.ge(a, 0), d.ge(b, 0)]), "only one size may be -1", a, b)
    result = list(dims)
    for hole in holes:
        wanted = dims[hole] is None or d.lt(dims[hole], 0)
        others = [dim for axis, dim in enumerate(dims) if axis != hole]
        result[hole] = d.select(
            wanted, _inferred(context, x, others, wanted, allowzero), dims[hole]
        )
    if counted and not inferred and not unknown:
        context.same(x.size, d.prod(result), "the element counts must be equal")
    return contents.reshaped(x, tuple(map(context.facts.simplify, result)))


def _fixed_by_count(context: RuleContext, dims: Sequence[Dim | None], holes: Sequence[int]) -> bool:
    """Whether the element count tells an unknown size, whatever the data says it is."""
    return len(holes) == 1 and all(
        dim is None or context.facts.proves(d.ge(dim, 1)) for dim in dims
    )


def _copied(
    context: RuleContext, x: TensorType, size: Dim | None, axis: int, allowzero: int
) -> Dim | None:
    if size is None or allowzero or context.facts.proves(d.ne(size, 0)):
        return size
    if x.shape is None:
        return None
    if axis >= x.rank:
        context.require(d.ne(size, 0), f"a 0 copies axis {axis}, which the operand lacks", size)
        return size
    return context.facts.simplify(d.select(d.eq(size, 0), x.dims[axis], size))


def _inferred(
    context: RuleContext, x: TensorType, others: Sequence[Dim], wanted: Cond, allowzero: int
) -> Dim:
    """What a -1 beside `others` stands for. `wanted` is when there is one."""

    def require(condition: Cond, reason: str, *sizes: Dim) -> None:
        context.require(d.implies(wanted, condition), reason, *sizes)

    if not allowzero:
        for dim in others:
            require(d.ge(dim, 1), "beside a -1, every size must be at least 1", dim)
    top = list(map(context.facts.simplify, [x.size] if x.shape is None else x.dims))
    bottom: list[Dim] = []
    for dim in map(context.facts.simplify, others):
        if dim in top:  # cancelled even where it is 0
            top.remove(dim)
        else:
            bottom.append(dim)
    count, divisor = d.prod(top), d.prod(bottom)
    if (quotient := d.divide_exactly(count, divisor)) is not None:
        return quotient
    positive = not allowzero or context.facts.simplify(d.ge(divisor, 1))
    quotient, divides = d.floordiv(count, divisor), d.eq(d.mod(count, divisor), 0)
    if positive is not True:
        # Zeros that no formula pairs up are left out on both sides, as onnxruntime does.
        require(
            d.any_of([positive, d.eq(x.size, 0)]), "a -1 cannot be inferred beside a 0", divisor
        )
        count, divisor = (d.prod(d.maximum(dim, 1) for dim in side) for side in (top, bottom))
        quotient = d.select(positive, quotient, d.floordiv(count, divisor))
        divides = d.implies(positive, divides)
    require(divides, "the other sizes must divide the element count", x.size, d.prod(others))
    return quotient
