"""Einsum equations."""

from __future__ import annotations

import re
from collections.abc import Sequence


def labels_of(equation: str, ranks: Sequence[int]) -> list[list[str]]:
    """A label for each axis of each operand, then of the result. `...` becomes `.2`, `.1`."""
    left, arrow, right = "".join(equation.split()).partition("->")
    texts = left.split(",")
    well_formed = all(re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", t) for t in (*texts, right))
    if not well_formed or len(texts) != len(ranks):
        raise ValueError(f"{equation!r} is no equation for {len(ranks)} operands")
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    if any(n < 0 or (n and "..." not in text) for text, n in zip(texts, hidden, strict=True)):
        raise ValueError(f"{equation!r} does not fit operands of ranks {list(ranks)}")
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))

    def spell(text: str, count: int) -> list[str]:
        before, dots, after = text.partition("...")
        return [*before, *(f".{count - i}" for i in range(count if dots else 0)), *after]

    result = spell(right, max(hidden))
    if len(set(result)) < len(result) or any(c.isalpha() and c not in left for c in right):
        raise ValueError(f"the result of {equation!r} repeats or invents a label")
    return [*map(spell, texts, hidden), result]
