"""`x.at[key].set(y)` and its kin: a copy that is changed where `x[key]` would read."""

from __future__ import annotations

from typing import Any

import numpy as np

from symshape.base.errors import Error
from symshape.dsl.calls import node, require, traced
from symshape.dsl.functions.arithmetic import add, maximum, minimum
from symshape.dsl.functions.create import arange, full, zeros
from symshape.dsl.functions.layout import broadcast_to, concat, expand_dims, reshape
from symshape.dsl.functions.logic import where
from symshape.dsl.operands import common_dtype, lift
from symshape.dsl.value import Operand, Value
from symshape.symbolic import dims as d

_COMBINE = {"add": add, "min": minimum, "max": maximum}


def _is_mask(key: Any) -> bool:
    return isinstance(key, Value | np.ndarray) and key.dtype == "bool"


def _may_repeat(key: Any) -> bool:
    """Only an array of integers can name a place twice."""
    return any(
        isinstance(part, list | tuple | range)
        or (isinstance(part, Value | np.ndarray) and part.ndim > 0 and not _is_mask(part))
        for part in (key if isinstance(key, tuple) else [key])
    )


def _masked(x: Value, mask: Value, update: Value, reduction: str) -> Value:
    """One number under a mask is a choice, which fuses and needs no size that depends on data."""
    for own, size in zip(mask._shape, x._shape, strict=False):
        require(d.eq(own, size), "a mask must have the shape of the axes it covers", own, size)
    changed = update if reduction == "none" else _COMBINE[reduction](x, update)
    return where(expand_dims(mask, range(mask.ndim, x.ndim)), changed, x)


def _last_wins(flat: Value, places: Value, updates: Value) -> Value:
    """A scatter would leave the order open, and give a gradient to the updates that lose."""
    nobody = full(flat._size, -1)
    winners = node("ScatterElements", nobody, places, arange(places._size), reduction="max")
    return where(winners < 0, flat, concat([updates, zeros(1, flat.dtype)])[winners])


@traced
def at(x: Value, key: Any, values: Operand, reduction: str) -> Value:
    x = lift(x)
    if reduction != "none" and not np.can_cast(common_dtype(x, values), x.dtype, "same_kind"):
        raise Error(f"values of dtype {common_dtype(values)} cannot be combined into {x.dtype}")
    updates = lift(values, x.dtype)
    if _is_mask(key) and key.ndim <= x.ndim and updates.ndim == 0:
        return _masked(x, lift(key), updates, reduction)
    places = reshape(arange(x._size), x._shape)[key]
    updates = reshape(broadcast_to(updates, places._shape), places._size)
    flat, places = reshape(x, x._size), reshape(places, places._size)
    if reduction == "none" and _may_repeat(key):
        return reshape(_last_wins(flat, places, updates), x._shape)
    if x.dtype == "bool":
        flat, updates = lift(flat, "int64"), lift(updates, "int64")
    changed = node("ScatterElements", flat, places, updates, reduction=reduction)
    return reshape(lift(changed, x.dtype), x._shape)
