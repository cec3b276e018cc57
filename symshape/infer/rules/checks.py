"""Checks on data, and sizes that data states."""

from __future__ import annotations

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.rules.operands import like
from symshape.ir.graph import Dims
from symshape.ir.types import TensorType


@rule("Checked")
def checked(context: RuleContext, x: TensorType, valid: TensorType, *, fault: str) -> Results:
    return like(context, "Where", valid.bare(), x.bare(), x.bare())


@rule("Bind")
def bind(context: RuleContext, *sizes: TensorType, lows: Dims, highs: Dims) -> Results:
    if not len(sizes) == len(lows) == len(highs):
        context.fail("each size takes a low and a high")
    return 0, *(
        context.fresh(None if high == -1 else high, low) if size is None else size
        for size, low, high in zip(map(context.scalar, sizes), lows, highs, strict=True)
    )
