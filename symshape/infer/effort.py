"""A cap on the work that goes into one question. Giving up is sound: the answer is "unknown"."""

from __future__ import annotations

_STEPS = 1000  # goals tried and cases split; most models need under a hundred


class Effort:
    """Shared by some facts and their cases. Each outermost `with` starts with a full allowance."""

    __slots__ = ("_depth", "left")

    def __init__(self) -> None:
        self._depth, self.left = 0, _STEPS

    def __enter__(self) -> None:
        if not self._depth:
            self.left = _STEPS
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1

    def spend(self, steps: int = 1) -> bool:
        self.left -= steps
        return self.left >= 0
