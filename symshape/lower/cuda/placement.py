"""Which nodes run on the device. Each becomes a `Fused` node; the rest keep their NumPy kernels."""

from __future__ import annotations

from dataclasses import replace

from symshape.ir.graph import Graph, Node, Value
from symshape.ir.types import is_float
from symshape.lower.loops.elements import operands
from symshape.lower.loops.scalars import C_TYPES
from symshape.lower.passes.fuse import fuse
from symshape.lower.support import Target, role

CUDA = Target(frozenset(C_TYPES), products=False)
CUBLAS = "cublas"  # the kind of a fused node that is one MatMul


def place(graph: Graph) -> Graph:
    return _with_lone_nodes(fuse(graph, CUDA))


def _is_for_cublas(node: Node) -> bool:
    return (
        node.op == "MatMul"
        and not node.binds
        and node.output.dtype in CUDA.dtypes
        and is_float(node.output.dtype)
        and all(len(value.shape or ()) > 1 for value in (*operands(node), node.output))
    )


def _with_lone_nodes(graph: Graph) -> Graph:
    """Fusion leaves out products, and a fill that no kernel reads. Neither belongs on the host."""
    hosted = (node for node in graph.nodes if node.op != "Fused" and not _is_for_cublas(node))
    read_on_host = {value for node in hosted for value in node.inputs}
    nodes = []
    for node in graph.nodes:
        if _is_for_cublas(node):
            node = _alone(node, CUBLAS)
        elif node.op == "Fill" and role(node, CUDA) and node.output not in read_on_host:
            node = _alone(node, "loops")
        elif node.bodies and node.op != "Fused":
            node = replace(node, bodies={k: _with_lone_nodes(b) for k, b in node.bodies.items()})
        nodes.append(node)
    return replace(graph, nodes=nodes)


def _alone(node: Node, kind: str) -> Node:
    result = Value(node.output.name, node.output.type)
    body = Graph("body", [], [replace(node, outputs=(result,))], [result], [result.name])
    return Node("Fused", (), node.outputs, {"kind": kind}, node.origin, {"body": body})
