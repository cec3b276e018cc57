"""Proofs that a dim is not negative. A failed search means "unknown", never "false"."""

from __future__ import annotations

import math
from collections.abc import Iterator

import sympy

from symshape.base.errors import LimitError
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import atoms, linear_in, terms
from symshape.symbolic.dims.transform import map_atoms
from symshape.symbolic.knowledge import Knowledge

_STEPS = 120  # goals tried for one question
_FACTS_PER_PROOF = 3
_FAR = 1 << 20
_TERMS_PER_STEP = 24  # a longer goal costs more budget


def never_negative(facts: Knowledge, dim: Dim) -> bool:
    try:
        return _Search(facts).prove(dim, _FACTS_PER_PROOF)
    except LimitError:
        return False


class _Search:
    def __init__(self, facts: Knowledge) -> None:
        self.facts = facts
        self.steps = _STEPS

    def prove(self, dim: Dim, facts_left: int) -> bool:
        low, high = self.facts.interval(dim)
        if low >= 0 or high < 0 or self.steps <= 0:
            return low >= 0
        cost = 1 + d.size(dim) // _TERMS_PER_STEP
        self.steps -= cost
        if not self.facts.budget.spend(cost):
            return False
        if (worst := self.with_free_symbols_at_worst(dim)) is not dim:
            return worst is not None and self.prove(worst, facts_left)
        if self.fails_at_an_end(dim):
            return False
        if self.grows_from_its_corner(dim):
            return True
        for goals in self.without_a_function(dim):
            if all(self.prove(goal, facts_left) for goal in goals):
                return True
        return facts_left > 0 and any(
            self.prove(goal, facts_left - 1) for goal in self.less_a_fact(dim)
        )

    def with_free_symbols_at_worst(self, dim: Dim) -> Dim | None:
        """A term that no fact ties to the rest takes its least value; None if it has no least."""
        own = terms(dim)
        lone = {m[0] for m in own if len(m) == 1 and m[0].is_Symbol}
        others = (atom for m in own for atom in m if len(m) > 1 or not atom.is_Symbol)
        free = lone.difference(*map(d.symbols_in, (*others, *self.facts.about(dim))))
        worst = {s: self.facts.interval(s)[own[s,] < 0] for s in free}
        if not all(map(math.isfinite, worst.values())):
            return None
        return d.substitute(dim, {s: int(end) for s, end in worst.items()}) if worst else dim

    def fails_at_an_end(self, dim: Dim) -> bool:
        """Whether a goal on symbols that have only bounds is false where all are small or large."""
        facts, symbols = self.facts, d.symbols_in(dim)
        if any(facts.others.get(s) or facts.solved.get(s) for s in symbols):
            return False
        ends = {symbol: facts.interval(symbol) for symbol in symbols}
        small = {symbol: int(low) for symbol, (low, _) in ends.items()}
        large = {symbol: int(min(high, low + _FAR)) for symbol, (low, high) in ends.items()}
        return d.evaluate(dim, small) < 0 or d.evaluate(dim, large) < 0

    def grows_from_its_corner(self, dim: Dim) -> bool:
        """Count each atom from its lower bound: `a*b - a` is `a*t` for `b = 1 + t`."""
        if all(len(monomial) < 2 for monomial in terms(dim)):
            return False
        lows = {atom: self.facts.interval(atom)[0] for atom in atoms(dim)}
        if not all(map(math.isfinite, lows.values())):
            return False
        shifted = map_atoms(dim, lambda atom: d.add(atom, int(lows[atom])))
        return all(coefficient > 0 for coefficient in terms(shifted).values())

    def without_a_function(self, dim: Dim) -> Iterator[list[Dim]]:
        """Lists of goals, any one of which is enough, with the largest function bounded away."""
        functions = [atom for atom in atoms(dim) if not atom.is_Symbol]
        if not functions:
            return
        atom = max(functions, key=d.size)
        if (line := linear_in(dim, atom)) is None:
            return
        slope, rest = line
        low, high = self.facts.interval(slope)
        rising = low >= 0
        args = arguments(atom)

        def at(value: Dim) -> Dim:
            return d.add(d.mul(slope, value), rest)

        if isinstance(atom, nodes.FloorDiv | nodes.Mod):
            if rising or high <= 0:
                yield from self.without_division(atom, slope, rest, rising)
        elif isinstance(atom, nodes.Max if rising else nodes.Min) and (rising or high <= 0):
            yield from ([at(arg)] for arg in args)
        else:
            yield [at(arg) for arg in (args[1:] if isinstance(atom, nodes.Select) else args)]

    def without_division(
        self, atom: sympy.Expr, slope: Dim, rest: Dim, rising: bool
    ) -> Iterator[list[Dim]]:
        top, bottom = arguments(atom)

        def at(value: Dim) -> Dim:
            return d.add(d.mul(slope, value), rest)

        if self.facts.interval(bottom)[0] < 1:
            return
        if isinstance(atom, nodes.Mod):
            yield [at(0 if rising else d.sub(bottom, 1))]
            yield [at(d.sub(top, d.mul(bottom, d.floordiv(top, bottom))))]
            return
        # bottom * atom lies in (top - bottom, top], and an integer above -1 is not negative.
        scaled = d.add(d.sub(top, bottom), 1) if rising else top
        yield [d.total([d.mul(slope, scaled), d.mul(bottom, rest), bottom, -1])]
        yield [top, at(0 if rising else top)]

    def less_a_fact(self, dim: Dim) -> Iterator[Dim]:
        """Goals `p*dim - q*fact` in which a term that could be negative has cancelled."""
        own = terms(dim)
        for fact in self.facts.about(dim):
            if not isinstance(fact, nodes.NonNegative | nodes.IsZero):
                continue
            known = arguments(fact)[0]
            if any(self.facts.replaced.get(s) is not None for s in d.symbols_in(known)):
                known = self.facts.simplify(known)
            for side in (known, d.neg(known)) if isinstance(fact, nodes.IsZero) else (known,):
                for monomial, p in terms(side).items():
                    if monomial and (q := own.get(monomial, 0)) * p > 0:
                        slack = abs(p) - 1
                        yield d.add(d.sub(d.mul(abs(p), dim), d.mul(abs(q), side)), slack)
                        break
