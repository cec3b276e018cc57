"""Loading a library of generated C into this process, and handing it arrays."""

from __future__ import annotations

import ctypes
import os
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from symshape.ir.types import Array

_IDLE_SPINS = "15000"
_start_of = (ctypes.c_char * 0).from_buffer


def pin(x: Any) -> tuple[Array, int]:
    """An array that C can read, which is `x` where it can be, and its address."""
    try:
        if x.flags.aligned:  # this takes a third of the time that `x.ctypes.data` does
            return x, ctypes.addressof(_start_of(x))
    except (TypeError, ValueError):  # it is read-only, or not contiguous
        pass
    array = np.require(x, requirements=["C", "A"])
    return array, array.ctypes.data


def open_library(path: str) -> ctypes.CDLL:
    """libgomp reads its settings as it loads. By default an idle thread spins for milliseconds, and
    on a busy machine it does so on the core that the other thread is waiting for."""
    if os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        return ctypes.CDLL(path)
    os.putenv("GOMP_SPINCOUNT", _IDLE_SPINS)
    try:
        return ctypes.CDLL(path)
    finally:
        os.unsetenv("GOMP_SPINCOUNT")
