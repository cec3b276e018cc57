"""Inputs that have a default. Each is a weight until a user asks for it as an input."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from symshape.analysis.computed import reinferred
from symshape.infer.builder import Builder
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.ops import OPS, Trait, has_trait
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d


def _weights(graph: Graph) -> dict[str, Node]:
    names = graph.metadata.get("defaults")
    if not isinstance(names, dict):
        return {}
    return {n.output.name: n for n in graph.nodes if n.op == "Constant" and n.output.name in names}


def default_types(graph: Graph) -> dict[str, TensorType]:
    """The type of each as an input, with a symbol for each axis that the file leaves open."""
    types = {}
    for name, node in _weights(graph).items():
        default, stated = node.attrs["value"], graph.metadata["defaults"][name]
        shape = stated if stated and isinstance(stated, list) else [None] * len(default.shape)
        dims = (x if isinstance(x, int) else d.symbol(f"{name}[{i}]") for i, x in enumerate(shape))
        types[name] = TensorType(default.dtype, tuple(dims))
    return types


def freed(graph: Graph, names: Collection[str]) -> Graph:
    """The graph with those of `names` that have a default as inputs. Infer it with their types."""
    weights = {node: None for name, node in _weights(graph).items() if name in names}
    if not weights:
        return graph
    inputs = [*graph.inputs, *(node.output for node in weights)]
    return replace(graph, inputs=inputs, nodes=[n for n in graph.nodes if n not in weights])


def shaping_defaults(graph: Graph) -> dict[str, TensorType]:
    """Those on which some shape of a typed graph rests: by their elements, or by an open axis."""
    weights, declared = _weights(graph), default_types(graph)
    found = {name for name, type_ in declared.items() if not all(map(_is_number, type_.dims))}
    sources: dict[Value, set[str]] = {node.output: {name} for name, node in weights.items()}
    for node in graph.walk() if weights else ():
        used = set[str]().union(*(sources.get(value, ()) for value in node.reads()))
        if not used or node.op not in OPS or has_trait(node, Trait.GIVES_SIZES):
            continue
        for value in node.inputs:
            if value and value in sources and not sources[value] <= found and _decides(value, node):
                found |= sources[value]
        for value in node.outputs:
            if getattr(value.type, "contents", None) is not None:
                sources[value] = used
    return {name: node.output.tensor for name, node in weights.items() if name in found}


def _decides(operand: Value, node: Node) -> bool:
    """Whether the node's results would have other shapes if this one's elements were unknown."""
    if node.bodies:
        return node.op in ("If", "Loop") and operand in node.inputs[:2]
    if operand.tensor.contents is None:
        return False
    types = [
        value and (value.tensor.bare() if value is operand else value.type) for value in node.inputs
    ]
    before, after = (
        reinferred(Builder(), node, x) for x in ([v and v.type for v in node.inputs], types)
    )
    if before is None or after is None:
        return False
    pairs = zip(before.outputs, after.outputs, strict=True)
    return any(a.type != b.type for a, b in pairs) or before.binds != after.binds


def _is_number(dim: d.Dim) -> bool:
    return isinstance(dim, int)
