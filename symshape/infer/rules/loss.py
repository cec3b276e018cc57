"""Classification losses."""

from __future__ import annotations

from typing import Any

from symshape.infer.rules.operands import require_dims
from symshape.infer.site import Results, Site, rule
from symshape.ir.types import TensorType


@rule("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(
    site: Site,
    scores: TensorType,
    labels: TensorType,
    weights: TensorType | None = None,
    *,
    reduction: str,
    **_: Any,
) -> Results:
    if scores.shape is None:
        return [labels if reduction == "none" else (), scores]
    batch, classes, *space = site.ranked(scores, "the scores", 2, 64)
    require_dims(site, labels, "the labels", batch, *space)
    require_dims(site, weights, "the weights", classes)
    return [(batch, *space) if reduction == "none" else (), scores]
