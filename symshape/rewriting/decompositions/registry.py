"""The registry of composite ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from symshape.ir.graph import Node, Value
from symshape.rewriting.formulas import W

Function = TypeVar("Function", bound=Callable[..., Value | Sequence[Value] | None])

COMPOSITES: dict[str, Callable[..., Value | Sequence[Value] | None]] = {}


def composite(ops: str) -> Callable[[Function], Function]:
    """Register `function(writer, node, *operands, **attributes)`.

    It gives the node's results, which may use other composites, or None for a case it leaves alone.
    """

    def register(function: Function) -> Function:
        COMPOSITES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def expand(w: W, node: Node) -> list[Value] | None:
    """One step of expansion. Every operand and result must be a plain tensor of known rank."""
    values = [value for value in (*node.inputs, *node.outputs) if value is not None]
    if node.op not in COMPOSITES or node.binds:
        return None
    if any(value.shape is None or not value.dtype.is_number for value in values):
        return None
    results = COMPOSITES[node.op](w, node, *node.inputs, **node.attrs)
    return None if results is None else [results] if isinstance(results, Value) else list(results)
