"""The registry of lowerings, and the pass that applies them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from symshape.ir.dtypes import BFLOAT16
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.types import SequenceType
from symshape.lower.lowerings.sizes import W, add_node, bind_formulas
from symshape.rewriting.rewriter import Replacement, rewrite

Function = TypeVar("Function", bound=Callable[..., Replacement])

LOWERINGS: dict[str, Callable[..., Replacement]] = {}


def lowering(ops: str) -> Callable[[Function], Function]:
    """Register `function(writer, node, *operands, **attributes)`. None leaves the node as it is.

    The node may bind sizes. Its replacement then binds them too: see `bind` and `add_node`.
    """

    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def lower_ops(graph: Graph) -> Graph:
    return rewrite(graph, _lower)


def _holds_numbers(x: Value) -> bool:
    ranked = x.shape is not None or isinstance(x.type, SequenceType)
    return ranked and (x.dtype.is_real or x.dtype == BFLOAT16)


def _lower(w: W, node: Node) -> Replacement:
    if node.op not in LOWERINGS and not node.binds:
        return None
    if not all(map(_holds_numbers, filter(None, (*node.inputs, *node.outputs)))):
        return None
    original = node
    if node.binds and bind_formulas(w, node):
        node = Node(node.op, node.inputs, node.outputs, node.attrs, node.origin)
    lowered = (
        LOWERINGS[node.op](w, node, *node.inputs, **node.attrs) if node.op in LOWERINGS else None
    )
    return add_node(w, node) if lowered is None and node is not original else lowered
