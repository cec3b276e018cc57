"""Random tensors."""

from __future__ import annotations

from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d


@rule("RandomNormal RandomUniform")
def drawn(context: RuleContext, *, shape: tuple[int, ...], **_: Any) -> Results:
    if any(size < 0 for size in shape):
        context.fail(f"a size must not be negative, but its shape is {list(shape)}")
    return shape


@rule("RandomNormalLike RandomUniformLike Bernoulli Dropout")
def drawn_like(
    context: RuleContext, x: TensorType, *_operands: TensorType | None, **_: Any
) -> Results:
    return [x, x]


@rule("Multinomial")
def multinomial(context: RuleContext, logits: TensorType, *, sample_size: int, **_: Any) -> Results:
    if sample_size < 0:
        context.fail(f"sample_size must not be negative, but is {sample_size}")
    if logits.shape is None:
        return None, sample_size
    batch, classes = context.ranked(logits, "the logits", 2)
    some = d.ge(d.mul(batch, sample_size), 1)
    context.require(d.implies(some, d.ge(classes, 1)), "there is no class to draw", (logits, 1))
    return batch, sample_size
