"""Classification losses."""

from __future__ import annotations

from typing import Any

from symshape.infer.rules.rearrange import shaped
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
    shaped(site, labels, "the labels", batch, *space)
    shaped(site, weights, "the weights", classes)
    return [(batch, *space) if reduction == "none" else (), scores]
