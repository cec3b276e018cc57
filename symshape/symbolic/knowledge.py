"""The tables of what is known about sizes, and the questions that they answer.

Simplifying, proving and learning each ask these questions of smaller formulas. They are written
against this class, and `Facts` joins them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

import sympy

from symshape.symbolic import dims as d
from symshape.symbolic import periodic, samples
from symshape.symbolic.budget import Budget
from symshape.symbolic.dims import Cond, Dim, Symbol, intervals, nodes
from symshape.symbolic.dims.expressions import order_key
from symshape.symbolic.dims.intervals import Interval
from symshape.symbolic.table import Table

# Case splits multiply, so they are bounded in depth and kept away from large formulas.
_DEEPEST_CASE = 3
LARGEST_SPLIT = 120
_MOST_SPLIT_SYMBOLS = 10
_SPLIT_STEPS = 4


class Knowledge(ABC):
    """A set of conditions that hold, kept in the forms that the prover can use.

    Every question has three answers: `decide` gives True, False, or None for "cannot tell".
    """

    def __init__(self, budget: Budget | None = None) -> None:
        self.bounds: Table[sympy.Expr, Interval] = Table()  # of single atoms
        self.replaced: Table[sympy.Expr, Dim] = Table()  # solved equalities
        self.multiples: Table[Dim, int] = Table()  # a dim, and a number that divides it
        self.remainders: Table[Symbol, periodic.Remainders] = Table()
        self.others: Table[Symbol, tuple[Cond, ...]] = Table()  # the rest, by their symbols
        self.solved: Table[Symbol, tuple[Dim, ...]] = Table()  # the keys of the first three
        self.age: dict[Symbol, int] = {}  # when a run binds a data-dependent symbol
        self.samples = samples.EVERY_SAMPLE  # those that meet the facts
        self.impossible = False
        self.depth = 0  # how many case splits deep these facts are
        self.budget = budget or Budget()
        self.version = 0
        self.changed()

    def changed(self) -> None:
        self.version += 1
        self.simplified: dict[Dim, Dim] = {}
        self._intervals: dict[Dim, Interval] = {}
        self._cases: dict[Cond, Self] = {}

    def fork(self, depth: int = 0) -> Self:
        """A copy that can learn more without teaching this one."""
        copy = type(self)(self.budget)
        copy.bounds, copy.replaced = self.bounds.copy(), self.replaced.copy()
        copy.multiples, copy.others = self.multiples.copy(), self.others.copy()
        copy.solved = self.solved.copy()
        copy.remainders, copy.samples = self.remainders.copy(), self.samples
        copy.age, copy.impossible, copy.depth = self.age, self.impossible, depth
        return copy

    def given(self, condition: Cond) -> Self:
        """The facts of one case. The result is shared, so assume nothing more in it."""
        if (case := self._cases.get(condition)) is None:
            case = self._cases[condition] = self.fork(self.depth + 1)
            case.assume(condition)
        return case

    def may_split(self, dim: Dim) -> bool:
        """Whether a formula may still be taken case by case, which uses up some budget."""
        small = self.depth < _DEEPEST_CASE and d.size(dim) <= LARGEST_SPLIT >> self.depth
        return (
            small
            and len(d.symbols_in(dim)) <= _MOST_SPLIT_SYMBOLS
            and self.budget.spend(_SPLIT_STEPS)
        )

    def remainders_in(self, dim: Dim) -> periodic.Remainders:
        """Those that the one symbol of a formula may have."""
        symbols = d.symbols_in(dim) if self.remainders else ()
        return (len(symbols) == 1 and self.remainders.get(*symbols)) or periodic.ANY_REMAINDER

    def simplify(self, dim: Dim) -> Dim:
        """A dim or condition that equals this one wherever the facts hold."""
        if isinstance(dim, int) or (dim.is_Symbol and not self.replaced):
            return dim
        if (result := self.simplified.get(dim)) is None:
            self.simplified[dim] = dim  # a question that leads back to itself gets no better answer
            with self.budget:
                result = self.simplified[dim] = self._simplify_anew(dim)
        return result

    def varies(self, condition: Cond, within: Cond = True) -> bool:
        """Whether some samples meet a condition and some do not, so that no proof can settle it."""
        if not self.samples or not (left := self.samples & samples.meeting(within)):
            return False
        return 0 != left & samples.meeting(condition) != left

    def occurs(self, *conditions: Cond) -> bool:
        """Whether some sample meets the facts and all of these."""
        left = self.samples
        for condition in conditions:
            left = left and left & samples.meeting(condition)
        return bool(left)

    def decide(self, condition: Cond) -> bool | None:
        if isinstance(condition, int):
            return bool(condition)
        if self.varies(condition):
            return None
        result = self.simplify(condition)
        return bool(result) if isinstance(result, int) else None

    def proves(self, condition: Cond) -> bool:
        if isinstance(condition, int):
            return bool(condition)
        if self.samples and self.samples & ~samples.meeting(condition):
            return False
        result = self.simplify(condition)
        return isinstance(result, int) and bool(result)

    def equal(self, a: Dim, b: Dim) -> bool:
        """Whether the two are *known* to be equal."""
        return bool(a == b) or self.proves(d.eq(a, b))

    def defines(self, dim: Dim) -> bool:
        """Whether the formula is known never to divide by 0, so that its text can be run."""
        return all(self.proves(d.ne(divisor, 0)) for divisor in nodes.divisors(dim))

    def interval(self, dim: Dim) -> Interval:
        if isinstance(dim, int):
            return dim, dim
        if (result := self._intervals.get(dim)) is None:
            result = self._intervals[dim] = intervals.of_polynomial(dim, self.atom_interval)
        return result

    def atom_interval(self, atom: sympy.Expr) -> Interval:
        if isinstance(value := self.replaced.get(atom), int):
            return value, value
        low, high = intervals.of_function(atom, self.interval)
        known_low, known_high = self.bounds.get(atom) or intervals.EVERYTHING
        return max(low, known_low), min(high, known_high)

    def about(self, dim: Dim) -> Iterator[Cond]:
        """The unsolved facts that share a symbol with `dim`."""
        if not self.others:
            return iter(())
        symbols = sorted(d.symbols_in(dim), key=order_key)
        return iter(dict.fromkeys(f for symbol in symbols for f in self.others.get(symbol) or ()))

    def knows(self, condition: Cond) -> bool:
        """Whether this very condition is on record."""
        return any(condition in (self.others.get(s) or ()) for s in d.symbols_in(condition))

    @abstractmethod
    def assume(self, condition: Cond) -> None:
        """Take a condition as true from here on."""

    @abstractmethod
    def _simplify_anew(self, dim: sympy.Expr) -> Dim:
        """`simplify` for a formula that has no answer on record."""
