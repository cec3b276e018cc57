"""Classification losses."""

from __future__ import annotations

from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.rules.operands import require_dims
from symshape.ir.types import TensorType


@rule("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(
    context: RuleContext,
    scores: TensorType,
    labels: TensorType,
    weights: TensorType | None = None,
    *,
    reduction: str,
    **_: Any,
) -> Results:
    if scores.shape is None:
        return [labels if reduction == "none" else (), scores]
    batch, classes, *space = context.ranked(scores, "the scores", 2, 64)
    require_dims(context, labels, "the labels", batch, *space)
    require_dims(context, weights, "the weights", classes)
    return [(batch, *space) if reduction == "none" else (), scores]
