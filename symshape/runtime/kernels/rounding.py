"""Rounding to the dtypes that ml_dtypes adds, as ONNX's Cast defines it."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from symshape.ir.dtypes import DType
from symshape.ir.types import Array

_POWERS_OF_TWO = "float8_e8m0fnu"


def narrowed(x: Array, to: str, saturate: int = 0, round_mode: str = "up") -> Array:
    """Integers wrap, and floats are rounded to the nearest.

    `saturate` holds an 8-bit float to its range. The smaller ones have no other way to overflow.
    """
    x, dtype = np.asarray(x), DType(to)
    if x.dtype == dtype.storage:
        return x
    if dtype.is_integer:
        return x.astype(np.float64 if x.dtype.kind == "f" else np.int64).astype(dtype.storage)
    if dtype == _POWERS_OF_TWO:
        return _power_of_two(x.astype(np.float64), saturate, round_mode)
    floats = _sticky_float32(x)
    if saturate and dtype.bits == 8:
        largest = float(ml_dtypes.finfo(dtype.storage).max)  # type: ignore[no-untyped-call]
        floats = np.asarray(np.clip(floats, -largest, largest))
    return floats.astype(dtype.storage)


def _sticky_float32(x: Array) -> Array:
    """The odd one of the two nearest, where digits are lost: so a second rounding is correct."""
    near = x.astype(np.float32)
    if x.dtype.itemsize < 4 or x.dtype == np.float32:
        return near
    exact = x.astype(np.float64)
    towards_zero = np.where(abs(near) > abs(exact), np.nextafter(near, np.float32(0)), near)
    return np.asarray(towards_zero.view(np.uint32) | (near != exact)).view(np.float32)


def _power_of_two(x: Array, saturate: int, round_mode: str) -> Array:
    """The format is an exponent alone: it has no sign, no zero and no infinity."""
    least_to_round_up = {"up": np.nextafter(0.5, 1), "nearest": 0.75, "down": 1}
    if round_mode not in least_to_round_up:
        raise ValueError(f"round_mode must be up, down or nearest, not {round_mode!r}")
    held = np.clip(abs(x), 2.0**-127, 2.0**127)
    fraction, exponent = np.frexp(held)
    codes = exponent + 126 + (fraction >= least_to_round_up[round_mode])
    is_number = ~np.isnan(x) if saturate else held == abs(x)
    return np.where(is_number, codes, 255).astype(np.uint8).view(_POWERS_OF_TWO)
