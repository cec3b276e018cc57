"""CuPy, and moving arrays between the host and a device."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from symshape.base.errors import Error

# As in native code, a product is rounded before it is added.
OPTIONS = ("--std=c++17", "--fmad=false")


def find_cupy() -> Any:
    """The `cupy` module, if it has a GPU to run on."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        reason = "is not installed" if absent else f"fails to load ({error.__cause__ or error})"
        raise Error(
            f"the cuda back end needs CuPy, which {reason}; install the extra symshape[cuda]"
        ) from None
    try:
        reason = "" if cupy.cuda.runtime.getDeviceCount() else "no device"
    except RuntimeError as error:
        reason = str(error)
    if reason:
        raise Error(f"the cuda back end needs an NVIDIA GPU, and CuPy finds none ({reason})")
    return cupy


def to_device(cupy: Any, x: Any) -> Any:
    """A contiguous array on the current device: `x` itself, if it is one."""
    if isinstance(x, cupy.ndarray):
        return x if x.flags.c_contiguous else x.copy(order="C")
    if x.size == 0:
        return cupy.empty(x.shape, x.dtype)
    # The copy ends before this returns, so the caller may write to `x`, and any stream may read.
    return cupy.asarray(np.asarray(x), order="C", blocking=True)


def each(change: Callable[[Any], Any], value: Any) -> Any:
    """Change an array, or those of a sequence or of a body's results."""
    if isinstance(value, list | tuple):
        return type(value)(each(change, item) for item in value)
    return None if value is None else change(value)


def to_host(cupy: Any, value: Any) -> Any:
    return each(lambda x: cupy.asnumpy(x) if isinstance(x, cupy.ndarray) else x, value)
