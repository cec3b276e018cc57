"""Which values are activations, and which are only constants or arithmetic on sizes."""

from __future__ import annotations

from enum import Enum, auto

from symshape.base import limits
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.ops import OPS

# Their results take a size from the *value* of an operand, so a small operand says nothing.
_GENERATORS = frozenset({"ConstantOfShape", "Fill", "Range", "Expand", "Tile", "EyeLike", "OneHot"})


class Role(Enum):
    CONSTANT = auto()  # follows from the weights alone, so it is computed once and not at each run
    SIZES = auto()  # a few numbers that follow from shapes
    ACTIVATION = auto()


def _is_small(value: Value) -> bool:
    size = None if value.shape is None else value.tensor.size
    return isinstance(size, int) and size <= limits.TRACKED_ELEMENTS


def _role(node: Node, known: dict[Value, Role]) -> Role:
    if node.op == "Constant":
        return Role.CONSTANT
    op = OPS.get(node.op)
    roles = [known.get(value, Role.ACTIVATION) for value in node.reads()]
    if node.op in ("Shape", "Size", "Sizes"):
        return Role.CONSTANT if roles and Role.ACTIVATION not in roles else Role.SIZES
    if node.op in _GENERATORS and set(roles) == {Role.CONSTANT} and _is_small(node.output):
        return Role.CONSTANT
    if op is None or op.random or node.op in _GENERATORS or Role.ACTIVATION in roles or not roles:
        return Role.ACTIVATION
    if Role.SIZES not in roles:
        return Role.CONSTANT
    # A slice of a table is an activation even where fixed sizes happen to make it small.
    on_sizes = roles[0] is Role.SIZES or op.elementwise or node.op in ("Concat", "Gather")
    return Role.SIZES if on_sizes and all(map(_is_small, node.outputs)) else Role.ACTIVATION


def roles_of(graph: Graph, outer: dict[Value, Role] | None = None) -> dict[Value, Role]:
    """The role of every value, those in bodies included."""
    known = {} if outer is None else outer
    known.update(dict.fromkeys(graph.inputs, Role.ACTIVATION))
    for node in graph.nodes:
        for body in node.bodies.values():
            roles_of(body, known)
        known.update(dict.fromkeys(node.outputs, _role(node, known)))
    return known
