"""Random kernels. With a seed, every run draws the same numbers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from symshape.ir.types import Array
from symshape.runtime.kernels.registry import kernel


def _generator(seed: float | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else int(np.float64(seed).view(np.uint64)))


@kernel("RandomNormal")
def normal(
    *, shape: tuple[int, ...], dtype: str, mean: float, scale: float, seed: float | None
) -> Array:
    return np.asarray(mean + scale * _generator(seed).standard_normal(shape), dtype)


@kernel("RandomUniform")
def uniform(
    *, shape: tuple[int, ...], dtype: str, low: float, high: float, seed: float | None
) -> Array:
    return np.asarray(low + (high - low) * _generator(seed).random(shape), dtype)


def _like(draw: Any, x: Array, *, dtype: str | None, **attrs: Any) -> Array:
    return np.asarray(draw(shape=x.shape, dtype=dtype or x.dtype, **attrs))


kernel("RandomNormalLike")(partial(_like, normal))
kernel("RandomUniformLike")(partial(_like, uniform))


@kernel("Bernoulli")
def bernoulli(p: Array, *, dtype: str | None, seed: float | None) -> Array:
    return np.asarray(_generator(seed).random(p.shape) < p, dtype or p.dtype)


@kernel("Multinomial")
def multinomial(logits: Array, *, dtype: str, sample_size: int, seed: float | None) -> Array:
    draws = _generator(seed).random((len(logits), sample_size))
    peak = logits.max(1, keepdims=True, initial=-np.inf)
    totals = np.cumsum(np.exp(logits.astype(np.float64) - peak), 1)
    chosen = [
        np.searchsorted(row, draw * row[-1:], "right")
        for row, draw in zip(totals, draws, strict=True)
    ]
    return np.array(chosen, dtype).reshape(draws.shape)


@kernel("Dropout")
def dropout(
    x: Array, ratio: Array | None = None, training: Array | None = None, *, seed: int | None
) -> tuple[Array, Array]:
    rate = 0.5 if ratio is None else ratio.item()
    if training is None or not training.item() or rate == 0:
        return x, np.broadcast_to(np.True_, x.shape)
    if not 0 < rate < 1:
        raise ValueError(f"the ratio must be in [0, 1), not {rate}")
    # The ONNX conformance tests fix a seed's mask to that of NumPy's legacy generator.
    draws = np.random.RandomState(None if seed is None else seed % 2**32).random_sample(x.shape)
    mask = np.asarray(draws >= rate)
    return np.asarray(x * mask / (1 - rate), x.dtype), mask
