"""What is known about the sizes at some point of a graph."""

from __future__ import annotations

import sympy

from symshape.base.errors import LimitError
from symshape.symbolic import dims as d
from symshape.symbolic import learning
from symshape.symbolic.dims import Cond, Dim, Symbol
from symshape.symbolic.knowledge import LARGEST_SPLIT, Knowledge
from symshape.symbolic.simplify import simplify


class Facts(Knowledge):
    """Knowledge that learns from each new condition, and simplifies by the prover's rules."""

    def bind(self, symbol: Symbol, bounds: Cond) -> None:
        """Take in a size that a run has just found, and the condition that it meets."""
        self.age.setdefault(symbol, len(self.age) + 1)
        # A new symbol may be anywhere within its bounds, so long ones are taken as they are.
        with self.budget.at_most(0) if d.size(bounds) > LARGEST_SPLIT // 4 else self.budget:
            self.assume(bounds)

    def assume(self, condition: Cond) -> None:
        with self.budget:
            try:
                learning.follow(self, [condition])
            except LimitError:  # forgetting a fact is sound
                self.changed()

    def _simplify_anew(self, dim: sympy.Expr) -> Dim:
        return simplify(self, dim)
