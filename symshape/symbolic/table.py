"""A mapping that is cheap to copy, since every case split copies the facts."""

from __future__ import annotations

from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")

_FEW = 64


class Table(Generic[Key, Item]):
    """Copies share the older entries, and own the recent ones. None stands for no entry."""

    __slots__ = ("_older", "_recent")

    def __init__(self) -> None:
        self._older: dict[Key, Item | None] = {}
        self._recent: dict[Key, Item | None] = {}

    def copy(self) -> Table[Key, Item]:
        if len(self._recent) > _FEW and len(self._recent) ** 2 > len(self._older):
            self._older, self._recent = self._older | self._recent, {}
        copy: Table[Key, Item] = Table()
        copy._older, copy._recent = self._older, self._recent.copy()
        return copy

    def __bool__(self) -> bool:
        """Whether it has ever had an entry."""
        return bool(self._recent or self._older)

    def get(self, key: Key) -> Item | None:
        if self._recent and key in self._recent:
            return self._recent[key]
        return self._older.get(key) if self._older else None

    def __setitem__(self, key: Key, item: Item) -> None:
        self._recent[key] = item

    def pop(self, key: Key) -> Item | None:
        if (item := self.get(key)) is not None:
            self._recent[key] = None
        return item
