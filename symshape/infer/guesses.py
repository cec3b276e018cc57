"""Which sizes broadcast, guessed from the sizes of one call.

Where two unrelated sizes meet, either may be 1, and the result is a formula that chooses. A few
such formulas are cheap. In a model whose every weight has sizes of its own, they nest without end.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from symshape.base.errors import Error
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol

MOST_OPEN_BROADCASTS = 4


class Guesses:
    """`made` are the conditions that the graph holds for. All are true at `sizes`."""

    def __init__(self, sizes: Mapping[Symbol, int]) -> None:
        self.sizes = sizes
        self.made: list[Cond] = []
        self._open: dict[Cond, None] = {}

    def meet(self, a: Dim, b: Dim) -> list[Cond]:
        """What to assume from now on, given that two sizes broadcast together."""
        choices = d.eq(a, b), d.eq(a, 1), d.eq(b, 1)
        if (guess := next((x for x in choices if holds(x, self.sizes)), None)) is None:
            return []
        self._open[guess] = None
        if not self.made and len(self._open) <= MOST_OPEN_BROADCASTS:
            return []
        guesses, self._open = list(self._open), {}
        self.made += guesses
        return guesses


def holds(condition: Cond, sizes: Mapping[Symbol, int]) -> bool | None:
    """None where these sizes do not tell."""
    with suppress(Error):  # a division by zero
        if isinstance(truth := d.substitute(condition, sizes), bool):
            return truth
    return None


def is_plain_equality(condition: Cond) -> bool:
    """Whether it says that two symbols are equal, or that one is 1."""
    symbols: list[Dim] = [*d.symbols_in(condition), 1]
    return len(symbols) in (2, 3) and condition == d.eq(*symbols[:2])
