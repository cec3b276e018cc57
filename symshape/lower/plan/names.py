"""Identifiers for emitted code. A model's own names never reach it any other way."""

from __future__ import annotations

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable

_LONGEST = 32


class Identifiers:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *dir(builtins), *reserved}
        self._issued: Counter[str] = Counter()

    def new(self, hint: str) -> str:
        """An unused ASCII identifier that resembles the end of `hint`."""
        words = re.findall(r"[A-Za-z0-9]+", hint.removesuffix("_output_0"))
        while len(words) > 1 and len("_".join(words)) > _LONGEST:
            del words[0]
        stem = "_".join(words)[:_LONGEST]
        name = stem = stem if stem[:1].isalpha() else f"v{stem}"
        while name in self._taken:
            self._issued[stem] += 1
            name = f"{stem}_{self._issued[stem]}"
        self._taken.add(name)
        return name
