"""Value numbering: two values with one number hold the same data in every run."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from symshape.base import limits
from symshape.base.errors import Error
from symshape.ir.graph import Node, Value
from symshape.ir.ops import Trait, has_trait
from symshape.ir.types import Tensor


def attribute_key(attribute: Any) -> Hashable:
    """Equal only for attributes that mean the same: 0.0 and -0.0 differ, and nan equals nan."""
    if isinstance(attribute, float):
        return attribute.hex()
    if isinstance(attribute, Tensor):
        if attribute.size <= limits.TRACKED_ELEMENTS and attribute.dtype != "string":
            try:
                return attribute.dtype, attribute.shape, attribute.array.tobytes()
            except Error:  # its file is absent
                return attribute
        return attribute
    return attribute  # type: ignore[no-any-return]


class Numbering:
    """Numbers are worked out on demand: only models with data-dependent sizes need any."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._of_value: dict[Value, Hashable] = {}
        self.producers: dict[Value, Node] = {}
        self.elements: dict[tuple[Value, int], Hashable] = {}  # see `element_identity`

    def number(self, value: Value) -> Hashable:
        pending = [value]
        while pending:
            last = pending[-1]
            if last in self._of_value:
                pending.pop()
            elif (identity := self._identity(last, pending)) is not None:
                self._of_value[last] = self._numbers.setdefault(identity, len(self._numbers))
        return self._of_value[value]

    def key(self, op: str, inputs: Sequence[Value | None], attrs: Mapping[str, Any]) -> Hashable:
        """Equal for two nodes that do the same work, provided that it is not random."""
        operands = tuple(value and self.number(value) for value in inputs)
        return op, operands, tuple(map(attribute_key, attrs.values()))

    def _identity(self, value: Value, pending: list[Value]) -> Hashable | None:
        """None while operands lack their numbers, which are then put on `pending`."""
        if (node := self.producers.get(value)) is None:
            return value
        known = getattr(value.type, "contents", None)
        elements = () if known is None else tuple(known.flat)
        # Sizes that were computed in different ways are still the same data.
        if elements and value.dtype.is_integer and not any(e is None for e in elements):
            return value.type, elements
        if node.bodies or has_trait(node, Trait.RANDOM):
            return value
        if missing := [x for x in node.inputs if x is not None and x not in self._of_value]:
            pending += missing
            return None
        work = self.key(node.op, node.inputs, node.attrs)
        return work, node.outputs.index(value), len(node.outputs)
