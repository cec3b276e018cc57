"""Scans along the first axis, which is the form that a plan runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from symshape.infer.builder import Builder
from symshape.ir.graph import Dims, Node, Value
from symshape.ir.types import TensorType
from symshape.lower.lowerings.registry import lowering
from symshape.lower.lowerings.sizes import W, add_node
from symshape.rewriting.rewriter import Replacement
from symshape.rewriting.writer import Writer
from symshape.symbolic import dims as d


def _first(axis: int, rank: int) -> list[int]:
    """The order of axes that has this one first."""
    return sorted(range(rank), key=lambda other: other != axis % rank)


@lowering("Scan")
def scan(w: W, node: Node, *operands: Value, num_scan_inputs: int, **attrs: Any) -> Replacement:
    carried = [0] * (len(operands) - num_scan_inputs)
    before = [*carried, *(attrs["scan_input_axes"] or [0] * num_scan_inputs)]
    after = [*carried, *(attrs["scan_output_axes"] or [0] * len(node.outputs))]
    if not any(before) and not any(after):
        return None
    inputs = tuple(
        w.Transpose(x, perm=_first(axis, len(x.dims))) if axis else x
        for x, axis in zip(operands, before, strict=True)
    )
    orders = [_first(axis, len(y.dims)) for y, axis in zip(node.outputs, after, strict=False)]
    types = [
        TensorType(y.dtype, tuple(y.dims[axis] for axis in order))
        for y, order in zip(node.outputs, orders, strict=True)
    ]
    binds = tuple(b._replace(axis=orders[b.index].index(b.axis or 0)) for b in node.binds)
    attrs = {**node.attrs, "scan_input_axes": None, "scan_output_axes": None}
    results = add_node(w, node, *types, inputs=inputs, attrs=attrs, binds=binds)
    return [
        w.Transpose(y, perm=sorted(order, key=order.__getitem__)) if axis else y
        for y, order, axis in zip(results, orders, after, strict=False)
    ]


def write_scan(
    w: W,
    step: Callable[[Writer[Builder], list[Value], list[Value]], tuple[list[Value], Value]],
    states: Sequence[Value],
    scanned: Sequence[Value],
    backwards: bool,
) -> tuple[Sequence[Value], Value]:
    """The last states and the stacked results of `step(writer, states, slices)`."""
    trips, inside = scanned[0].dims[0], Builder("step", w.builder)
    inside.graph.path = w.facts.simplify(d.ge(trips, 1))
    carried = [inside.input("", x.tensor.bare()) for x in states]
    slices = [inside.input("", TensorType(x.dtype, x.dims[1:])) for x in scanned]
    following, part = step(Writer(inside, w.origin), carried, slices)
    for value in (*following, part):
        inside.output(value, "")
    inside.graph.requirements.clear()  # they follow from those of the node that is lowered
    attrs = {
        "num_scan_inputs": len(scanned),
        "scan_input_directions": [int(backwards)] * len(scanned),
        "scan_output_directions": [int(backwards)],
        "stacked_dtypes": [part.dtype],
        "stacked_ranks": [len(part.dims)],
        "stacked_dims": Dims(part.dims),
    }
    node = Node("Scan", (*states, *scanned), (), attrs, w.origin, {"body": inside.graph})
    types = *(x.tensor for x in carried), TensorType(part.dtype, (trips, *part.dims))
    *last, stacked = add_node(w, node, *types)
    return last, stacked
