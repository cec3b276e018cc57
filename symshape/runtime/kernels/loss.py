"""Loss kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from symshape.ir.types import Array
from symshape.runtime.kernels.norm import log_softmax
from symshape.runtime.kernels.registry import kernel, widened


@kernel("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    scores: Array,
    labels: Array,
    weights: Array | None = None,
    *,
    ignore_index: int | None,
    reduction: str,
) -> Array:
    counted = labels != ignore_index
    classes = labels[counted]
    if np.any(classes < 0):
        raise IndexError("a label is negative")
    batch, *space = np.nonzero(counted)
    weight = np.ones(len(classes), np.float32) if weights is None else widened(weights)[classes]
    losses = -scores[batch, classes, *space] * weight
    if reduction == "none":
        result = np.zeros(labels.shape, scores.dtype)
        result[counted] = losses
        return result
    return np.asarray(losses.sum() / (weight.sum() if reduction == "mean" else 1), scores.dtype)


@kernel("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(
    scores: Array, labels: Array, weights: Array | None = None, **attrs: Any
) -> tuple[Array, ...]:
    logs = log_softmax(widened(scores), axis=1)
    loss = negative_log_likelihood(logs, labels, weights, **attrs)
    return loss.astype(scores.dtype), logs.astype(scores.dtype, copy=False)
