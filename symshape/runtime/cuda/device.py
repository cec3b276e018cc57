"""CuPy, and the code and weights that a program keeps on each device."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from symshape.ir.errors import Error
from symshape.ir.types import Array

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


class Resident(NamedTuple):
    kernels: dict[str, Any]
    weights: list[Any]


@dataclass(eq=False)
class Library:
    """What a program's calls share. It pickles as its source and its weights."""

    source: str = ""
    names: list[str] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)
    _residents: dict[int, Resident] = field(default_factory=dict)

    def resident(self, cupy: Any) -> Resident:
        """On the current device, where it is compiled and copied at first use."""
        device = cupy.cuda.runtime.getDevice()
        if device not in self._residents:
            try:
                module = cupy.RawModule(code=self.source, options=OPTIONS)
                kernels = {name: module.get_function(name) for name in self.names}
                weights = [to_device(cupy, weight) for weight in self.weights]
            except (cupy.cuda.compiler.CompileException, RuntimeError, MemoryError) as error:
                raise Error(f"cannot load the program on GPU {device}: {error}") from None
            self._residents[device] = Resident(kernels, weights)
        return self._residents[device]

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.source, self.names, self.weights)
