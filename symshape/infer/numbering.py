"""Value numbering: two values with one number hold the same data in every run."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from symshape.ir import limits
from symshape.ir.errors import Error
from symshape.ir.graph import Node, Value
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
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._of_value: dict[Value, Hashable] = {}
        self.producers: dict[Value, Node] = {}

    def number(self, value: Value) -> Hashable:
        return self._of_value.get(value, value)

    def key(self, op: str, inputs: Sequence[Value | None], attrs: Mapping[str, Any]) -> Hashable:
        operands = tuple(value and self._of_value.get(value, value) for value in inputs)
        return op, operands, tuple(map(attribute_key, attrs.values()))

    def record(self, key: Hashable | None, node: Node) -> None:
        outputs = node.outputs
        for index, value in enumerate(outputs):
            self.producers[value] = node
            known = getattr(value.type, "contents", None)
            elements = () if known is None else tuple(known.flat)
            # Sizes that were computed in different ways are still the same data.
            if elements and "int" in value.dtype and not any(e is None for e in elements):
                identity: Hashable = value.type, elements
            elif key is not None:
                identity = key, index, len(outputs)
            else:
                continue
            self._of_value[value] = self._numbers.setdefault(identity, len(self._numbers))
