"""What the static operands of a typed node say."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from symshape.ir.graph import Node, Value
from symshape.ir.types import Shape


def elements(value: Value) -> list[Any] | None:
    """The elements of a small operand, if every one is known."""
    if value.tensor.size == 0:
        return []
    known = value.tensor.contents
    return None if known is None or any(e is None for e in known.flat) else known.ravel().tolist()


def integers(value: Value) -> list[int] | None:
    known = elements(value)
    return known if known is not None and all(isinstance(e, int) for e in known) else None


def reduced_axes(node: Node) -> list[int] | None:
    """The axes of a Reduce node, ascending and from the front; None if a run decides them."""
    x, axes = node.inputs[0], node.operand(1)
    assert x is not None
    rank = len(x.dims)
    listed = [] if axes is None else integers(axes)
    if listed is None:
        return None
    everything = not listed and not node.attrs["noop_with_empty_axes"]
    return list(range(rank)) if everything else sorted({axis % rank for axis in listed})


def reduced(shape: Shape, axes: Collection[int], keepdims: int) -> Shape:
    return tuple(
        1 if i in axes else dim for i, dim in enumerate(shape) if keepdims or i not in axes
    )
