"""Layers repeat, so a rule that has seen the same operand types need not run again."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from symshape.infer.elements import contents
from symshape.infer.elements.numbering import attribute_key
from symshape.ir.types import TensorType, Type
from symshape.symbolic.facts import Facts


class Memo:
    """What holds until the facts change. Types that say the same are one object here."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.version = facts, facts.version
        self.results: dict[Hashable, list[Type]] = {}
        self._current: dict[int, tuple[Type, Type]] = {}  # holds each type whose id is a key
        self._shared: dict[Hashable, Type] = {}

    def current(self, type_: Type) -> Type:
        """A type, simplified by the facts."""
        if (entry := self._current.get(id(type_))) is None:
            simplified = contents.map_dims(type_, self.facts.simplify)
            if (key := _statement(simplified)) is not None:
                simplified = self._shared.setdefault(key, simplified)
            entry = self._current[id(type_)] = type_, simplified
            self._current.setdefault(id(simplified), (simplified, simplified))
        return entry[1]

    @staticmethod
    def key(
        op: str, types: Sequence[Type | None], attrs: Mapping[str, Any], count: int
    ) -> Hashable:
        """`types` must come from `current`."""
        return op, count, *map(id, types), *map(attribute_key, attrs.values())


def _statement(type_: Type) -> Hashable | None:
    if not isinstance(type_, TensorType):
        return None
    if type_.contents is None:
        return None if type_.constant else (type_.dtype, type_.shape, type_.count, type_.span)
    if type_.constant is not None:
        return type_.dtype, type_.shape, type_.constant.array.tobytes()
    # 0.0 and -0.0 are equal, but not the same.
    return None if type_.dtype.is_float else (type_.dtype, type_.shape, tuple(type_.contents.flat))
