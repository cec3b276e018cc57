"""The registry of composite ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

from symshape.infer.builder import Builder
from symshape.ir.graph import Node, Value
from symshape.rewrite.writer import Writer

W: TypeAlias = Writer[Builder]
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


def widened(w: W, x: Value) -> Value:
    """A narrow dtype has too few digits to accumulate in."""
    return w.cast(x, x.dtype.compute)


def rounds_once(function: Function) -> Function:
    """Have a composite with one narrow result take its steps in float32."""

    @wraps(function)
    def call(w: W, node: Node, /, *operands: Value | None, **attrs: Any) -> Any:
        result = function(w, node, *(x and widened(w, x) for x in operands), **attrs)
        return w.cast(result, node.output.dtype) if isinstance(result, Value) else result

    return cast(Function, call)


def expand(w: W, node: Node) -> list[Value] | None:
    """One step of expansion. Every operand and result must be a plain tensor of known rank."""
    values = [value for value in (*node.inputs, *node.outputs) if value is not None]
    if node.op not in COMPOSITES or node.binds:
        return None
    if any(value.shape is None or not value.dtype.is_number for value in values):
        return None
    results = COMPOSITES[node.op](w, node, *node.inputs, **node.attrs)
    return None if results is None else [results] if isinstance(results, Value) else list(results)
