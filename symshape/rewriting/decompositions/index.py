"""Scatters that accumulate narrow floats."""

from __future__ import annotations

from typing import Any

from symshape.ir.graph import Node, Value
from symshape.rewriting.decompositions.registry import composite
from symshape.rewriting.formulas import W, widened


@composite("ScatterElements ScatterND")
def scatter(w: W, node: Node, x: Value, at: Value, updates: Value, **attrs: Any) -> Value | None:
    """In place, each update would be rounded."""
    if not (x.dtype.is_float and x.dtype.is_narrow and attrs["reduction"] in ("add", "mul")):
        return None
    (wide,) = w.results(1, node.op, widened(w, x), at, widened(w, updates), **attrs)
    return w.cast(wide, x.dtype)
