"""The array functions by name. The operators of values and of sizes dispatch through it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

OPERATIONS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[str, Callable[..., Any]] = {}  # those that `symshape` exports
