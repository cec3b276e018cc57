"""Names for the sizes that only a run can tell."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from symshape.symbolic import dims as d
from symshape.symbolic.dims import Symbol

_LONGEST_STEM = 20


class SymbolNames:
    """The names in use in one model, bodies included."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._issued: Counter[str] = Counter()
        self._log: list[tuple[str, str, int]] = []  # each name, its stem, and the count before

    def reserve(self, symbols: Iterable[Symbol]) -> None:
        self._taken.update(symbol.name for symbol in symbols)

    def fresh(self, hint: str) -> Symbol:
        """A new symbol named after the last part of a node's name."""
        words = re.findall(r"[A-Za-z]\w*", hint.rstrip("/").rpartition("/")[2], re.ASCII)
        # An exporter's running number, as in `NonZero_1568`, says nothing.
        stem = re.sub(r"_\d{3,}$", "", "_".join(words).removeprefix("node_").lower())
        stem = stem[:_LONGEST_STEM].rstrip("_") or "size"
        name, before = stem, self._issued[stem]
        while name in self._taken or not d.is_plain_name(name):
            self._issued[stem] += 1
            name = f"{stem}_{self._issued[stem]}"
        self._taken.add(name)
        self._log.append((name, stem, before))
        return d.symbol(name)

    def mark(self) -> int:
        return len(self._log)

    def release(self, mark: int) -> list[Symbol]:
        """Free the names given out since `mark`, for work that was thrown away."""
        released = []
        while len(self._log) > mark:
            name, stem, before = self._log.pop()
            self._issued[stem] = before
            self._taken.remove(name)
            released.append(d.symbol(name))
        return released
