"""Exact symbolic shapes for tensor programs, and a compiler that serves every size."""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without sympy or onnx.
_HOMES = {
    "symshape.ir.errors": "Error ShapeError",
    "symshape.dsl.graph": "Graph",
    "symshape.runtime.program": "Program",
    "symshape._compile": "compile",
    "symshape._files": "load",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'symshape' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOME_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
