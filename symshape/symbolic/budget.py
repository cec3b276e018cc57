"""Caps on the work that goes into proofs. Giving up is sound: the answer is "unknown"."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

_STEPS = 1000  # goals tried and cases split for one question; most need under a hundred
_SAVINGS = 5000  # for all questions; exported models draw on a few dozen of them
_INCOME = 8  # what each question adds to the savings


class Budget:
    """Shared by some facts and their cases. Each outermost `with` is one question.

    Hard questions use up the savings, so that many of them together still take little time.
    """

    __slots__ = ("_depth", "_savings", "left")

    def __init__(self, savings: int = _SAVINGS) -> None:
        self._depth, self._savings, self.left = 0, savings, _STEPS

    def __enter__(self) -> None:
        if not self._depth:
            self.left = min(self._savings + _INCOME, _STEPS)
            self._savings += _INCOME - self.left
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._savings = max(self._savings + self.left, 0)

    @contextmanager
    def at_most(self, steps: int) -> Iterator[None]:
        """A question that is worth only a few steps."""
        with self:
            held = max(self.left - steps, 0)
            self.left -= held
            yield
            self.left += held

    @property
    def is_low(self) -> bool:
        return self._savings < _STEPS

    def spend(self, steps: int = 1) -> bool:
        self.left -= steps
        return self.left >= 0
