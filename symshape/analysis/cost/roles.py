"""Which values are activations, and which are only constants or arithmetic on sizes."""

from __future__ import annotations

from enum import Enum, auto

from symshape.base import limits
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.ops import OPS, Trait, has_trait


class ValueRole(Enum):
    CONSTANT = auto()  # follows from the weights alone, so it is computed once and not at each run
    SIZES = auto()  # a few numbers that follow from shapes
    ACTIVATION = auto()


def _is_small(value: Value) -> bool:
    size = None if value.shape is None else value.tensor.size
    return isinstance(size, int) and size <= limits.TRACKED_ELEMENTS


def _role(node: Node, known: dict[Value, ValueRole]) -> ValueRole:
    if node.op == "Constant":
        return ValueRole.CONSTANT
    roles = [known.get(value, ValueRole.ACTIVATION) for value in node.reads()]
    if has_trait(node, Trait.GIVES_SIZES):
        return (
            ValueRole.CONSTANT if roles and ValueRole.ACTIVATION not in roles else ValueRole.SIZES
        )
    if has_trait(node, Trait.GROWS):
        is_constant = set(roles) == {ValueRole.CONSTANT} and _is_small(node.output)
        return ValueRole.CONSTANT if is_constant else ValueRole.ACTIVATION
    varies = node.op not in OPS or has_trait(node, Trait.RANDOM)
    if varies or ValueRole.ACTIVATION in roles or not roles:
        return ValueRole.ACTIVATION
    if ValueRole.SIZES not in roles:
        return ValueRole.CONSTANT
    # A slice of a table is an activation even where fixed sizes happen to make it small.
    on_sizes = (
        roles[0] is ValueRole.SIZES
        or has_trait(node, Trait.ELEMENTWISE)
        or node.op in ("Concat", "Gather")
    )
    return (
        ValueRole.SIZES if on_sizes and all(map(_is_small, node.outputs)) else ValueRole.ACTIVATION
    )


def roles_of(graph: Graph, outer: dict[Value, ValueRole] | None = None) -> dict[Value, ValueRole]:
    """The role of every value, those in bodies included."""
    known = {} if outer is None else outer
    known.update(dict.fromkeys(graph.inputs, ValueRole.ACTIVATION))
    for node in graph.nodes:
        for body in node.bodies.values():
            roles_of(body, known)
        known.update(dict.fromkeys(node.outputs, _role(node, known)))
    return known
