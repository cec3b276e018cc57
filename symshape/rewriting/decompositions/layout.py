"""Layout ops in terms of Reshape, Slice and Expand."""

from __future__ import annotations

from typing import Any

from symshape.ir.graph import Node, Value
from symshape.ir.operands import elements
from symshape.rewriting.decompositions.registry import composite
from symshape.rewriting.formulas import W
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


@composite("Flatten Squeeze Unsqueeze StopGradient")
def reshape(w: W, node: Node, x: Value, axes: Value | None = None, **_: Any) -> Value:
    return w.reshape(x, node.output.dims)


@composite("Split")
def split(w: W, node: Node, x: Value, sizes: Value | None = None, *, axis: int, **_: Any) -> Any:
    if sizes is not None and elements(sizes) is None:
        return None
    parts = []
    start: Dim = 0
    for part in node.outputs:
        end = d.add(start, part.dims[axis])
        parts.append(w.slice(x, axis, start, end))
        start = end
    return parts


@composite("Tile")
def tile(w: W, node: Node, x: Value, repeats: Value) -> Value | None:
    if (counts := elements(repeats)) is None or len(counts) > 16:
        return None
    spaced = w.reshape(x, [size for dim in x.dims for size in (1, dim)])
    repeated = w.Expand(spaced, [size for count in counts for size in (count, 1)])
    return w.reshape(repeated, node.output.dims)
