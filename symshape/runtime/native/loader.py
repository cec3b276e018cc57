"""Loading a library of generated C into this process."""

from __future__ import annotations

import ctypes
import os

_IDLE_SPINS = "15000"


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
