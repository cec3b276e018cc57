"""Gather and scatter kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from symshape.ir.types import Array
from symshape.runtime.kernels.registry import kernel, widened

_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@kernel("Gather")
def gather(x: Array, indices: Array, *, axis: int) -> Array:
    return np.asarray(np.take(x, indices, axis), x.dtype)


def _along(indices: Array, axis: int) -> tuple[Array, ...]:
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


def _rows(indices: Array, batch: int = 0) -> tuple[Array, ...]:
    return (*np.indices(indices.shape[:-1], sparse=True)[:batch], *np.moveaxis(indices, -1, 0))


@kernel("GatherElements")
def gather_elements(x: Array, indices: Array, *, axis: int) -> Array:
    return x[_along(indices, axis)]


@kernel("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int) -> Array:
    shape = *indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :]
    return np.broadcast_to(np.asarray(x[_rows(indices, batch_dims)], x.dtype), shape)


def _scatter(x: Array, index: Any, updates: Array, reduction: str) -> Array:
    result = np.array(x)
    if reduction == "none":
        result[index] = updates
    elif reduction == "mean":
        # Python's integers cannot overflow in the sum.
        sums, counts = (
            x.astype(np.float64 if x.dtype.kind == "f" else object),
            np.ones(x.shape, int),
        )
        np.add.at(sums, index, updates.astype(sums.dtype))
        np.add.at(counts, index, 1)
        result[...] = sums / counts if x.dtype.kind == "f" else sums // counts
    else:
        result = widened(result)
        _COMBINE[reduction].at(result, index, widened(updates))
    return result.astype(x.dtype, copy=False)


@kernel("ScatterElements")
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int, reduction: str
) -> Array:
    return _scatter(x, _along(indices, axis), updates, reduction)


@kernel("ScatterND")
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str) -> Array:
    if not indices.shape[-1]:  # each row addresses the whole tensor
        whole = np.zeros(indices.shape[:-1], int)
        return np.asarray(_scatter(x[None], whole, updates, reduction)[0], x.dtype)
    return _scatter(x, _rows(indices), updates, reduction)
