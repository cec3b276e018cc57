"""The memory of caches that grow in place. Each lives at the start of an axis of its *store*."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from symshape.ir.types import Array
from symshape.runtime.module import Stores
from symshape.runtime.recycling import aligned_bytes

_LEAST_ROOM = 128


class CacheBuffers(NamedTuple):
    before: int
    after: int
    axis: int


def _start(store: Array, axis: int, length: int) -> Array:
    return store[(*[slice(None)] * axis, slice(length))]


def make_room(
    caches: Sequence[CacheBuffers],
    arrays: dict[int, Any],
    stores: Stores | None,
    kept: int,
    length: int,
) -> list[Array]:
    """Stores of one capacity, `length` at least, in which `arrays` then has each cache.

    The call will write from position `kept` on. If that is inside the state, it gets new stores, so
    that it cannot harm the old. Without `stores` there is no next call to leave room for.
    """
    first, _, first_axis = caches[0]
    stores, spare = ({}, 0) if stores is None else (stores, max(length // 2, _LEAST_ROOM))
    capacity = stores[first].shape[first_axis] if first in stores else -1
    if length > capacity or kept < arrays[first].shape[first_axis]:
        for before, _, axis in caches:
            old = arrays[before]
            shape = (*old.shape[:axis], length + spare, *old.shape[axis + 1 :])
            store = aligned_bytes(math.prod(shape) * old.itemsize).view(old.dtype)
            stores[before] = store = store.reshape(shape)
            arrays[before] = _start(store, axis, old.shape[axis])
            arrays[before][...] = old
    for before, after, axis in caches:
        arrays[after] = _start(stores[before], axis, length)
    return [stores[cache.before] for cache in caches]
