"""What is known about the sizes at some point of a graph."""

from __future__ import annotations

import math
from collections.abc import Iterator

import sympy

from symshape.infer import simplify as simplifier
from symshape.ir import dims as d
from symshape.ir.dims import Cond, Dim, Symbol, intervals, nodes
from symshape.ir.dims.intervals import Interval
from symshape.ir.dims.nodes import arguments
from symshape.ir.dims.polynomial import atoms, linear_in, split_constant, terms
from symshape.ir.graph import Binding


class Facts:
    """A set of conditions that hold, kept in the forms that the prover can use.

    Every question has three answers: `decide` gives True, False, or None for "cannot tell".
    """

    def __init__(self) -> None:
        self.bounds: dict[sympy.Expr, Interval] = {}  # of single atoms
        self.replaced: dict[sympy.Expr, Dim] = {}  # solved equalities
        self.multiples: dict[Dim, int] = {}  # a dim, and a number that divides it
        self.others: dict[Symbol, tuple[Cond, ...]] = {}  # the rest, under each of its symbols
        self.age: dict[Symbol, int] = {}  # when a run binds a data-dependent symbol
        self.impossible = False
        self.depth = 0  # how many case splits deep these facts are
        self.version = 0
        self._changed()

    def _changed(self) -> None:
        self.version += 1
        self.simplified: dict[Dim, Dim] = {}
        self._intervals: dict[Dim, Interval] = {}
        self._cases: dict[Cond, Facts] = {}

    def fork(self, depth: int = 0) -> Facts:
        """A copy that can learn more without teaching this one."""
        copy = Facts()
        copy.bounds, copy.replaced = dict(self.bounds), dict(self.replaced)
        copy.multiples, copy.others = dict(self.multiples), dict(self.others)
        copy.age, copy.impossible, copy.depth = self.age, self.impossible, depth
        return copy

    def given(self, condition: Cond) -> Facts:
        """The facts of one case. The result is shared, so assume nothing more in it."""
        if (case := self._cases.get(condition)) is None:
            case = self._cases[condition] = self.fork(self.depth + 1)
            case.assume(condition)
        return case

    def simplify(self, dim: Dim) -> Dim:
        """A dim or condition that equals this one wherever the facts hold."""
        if isinstance(dim, int):
            return dim
        if (result := self.simplified.get(dim)) is None:
            self.simplified[dim] = dim  # a question that leads back to itself gets no better answer
            result = self.simplified[dim] = simplifier.simplify(self, dim)
        return result

    def decide(self, condition: Cond) -> bool | None:
        result = self.simplify(condition)
        return bool(result) if isinstance(result, int) else None

    def proves(self, condition: Cond) -> bool:
        return self.decide(condition) is True

    def equal(self, a: Dim, b: Dim) -> bool:
        """Whether the two are *known* to be equal."""
        return bool(a == b) or self.proves(d.eq(a, b))

    def interval(self, dim: Dim) -> Interval:
        if isinstance(dim, int):
            return dim, dim
        if (result := self._intervals.get(dim)) is None:
            result = self._intervals[dim] = intervals.of_polynomial(dim, self._atom_interval)
        return result

    def _atom_interval(self, atom: sympy.Expr) -> Interval:
        low, high = intervals.of_function(atom, self.interval)
        known_low, known_high = self.bounds.get(atom, intervals.EVERYTHING)
        return max(low, known_low), min(high, known_high)

    def about(self, dim: Dim) -> Iterator[Cond]:
        """The unsolved facts that share a symbol with `dim`."""
        symbols = sorted(d.symbols_in(dim) & self.others.keys(), key=nodes.order_key)
        return iter(dict.fromkeys(fact for symbol in symbols for fact in self.others[symbol]))

    def knows(self, condition: Cond) -> bool:
        """Whether this very condition is on record."""
        return condition in self.others.get(next(iter(d.symbols_in(condition))), ())

    def bind(self, binding: Binding) -> None:
        self.age.setdefault(binding.symbol, len(self.age) + 1)
        self.assume(binding.bounds)

    def assume(self, condition: Cond) -> None:
        """Take a condition as true from here on."""
        pending = [condition]
        while pending and not self.impossible:
            fact = self.simplify(pending.pop())
            if isinstance(fact, int):
                self.impossible = not fact
            elif isinstance(fact, nodes.All):
                pending += arguments(fact)
            else:
                pending += self._learn(fact)
                self._changed()

    def _learn(self, fact: sympy.Expr) -> list[Cond]:
        """Record one fact, and return those that follow from it or need another look."""
        dim = arguments(fact)[0]
        if isinstance(fact, nodes.IsZero):
            return self._learn_zero(fact, dim)
        if isinstance(fact, nodes.NonNegative):
            variable, constant = split_constant(dim)
            if (atom := _lone_atom(variable)) is not None:
                ends = (-constant, math.inf) if atom == variable else (-math.inf, constant)
                return self._learn_bounds(atom, *ends)
            if self.proves(d.le(dim, 0)):
                return self._learn_zero(d.eq(dim, 0), dim)
        if isinstance(fact, nodes.NonZero):
            if self.proves(d.ge(dim, 0)):
                return [d.ge(dim, 1)]
            if self.proves(d.le(dim, 0)):
                return [d.le(dim, -1)]
        again = [] if isinstance(fact, nodes.AnyOf) else self._withdraw(fact, nodes.AnyOf)
        self._record(fact)
        return again

    def _learn_bounds(self, atom: sympy.Expr, low: float, high: float) -> list[Cond]:
        known_low, known_high = self._atom_interval(atom)
        low, high = max(low, known_low), min(high, known_high)
        if low == high:
            return self._replace(atom, int(low))
        self.bounds[atom] = low, high
        self.impossible = low > high
        return self._withdraw(atom)

    def _learn_zero(self, fact: Cond, dim: Dim) -> list[Cond]:
        if not isinstance(fact, nodes.IsZero):
            self._record(d.ge(dim, 0))
            return []
        if isinstance(dim, nodes.Mod) and isinstance(period := arguments(dim)[1], int):
            multiple = arguments(dim)[0]
            self.multiples[multiple] = math.lcm(period, self.multiples.get(multiple, 1))
            return self._withdraw(dim)
        if solutions := list(self._solutions(dim)):
            _, atom, value = max(solutions, key=lambda solution: solution[0])
            return self._replace(atom, value)
        self._record(fact)
        return []

    def _solutions(self, dim: Dim) -> Iterator[tuple[tuple[object, ...], sympy.Expr, Dim]]:
        """Each way to solve `dim == 0` for an atom, with a key that is highest for the best."""
        for atom in atoms(dim):
            slope, rest = linear_in(dim, atom) or (0, 0)
            if slope not in (1, -1):
                continue
            value = d.mul(-slope, rest)
            shared = d.symbols_in(atom) & d.symbols_in(value)
            # A formula may only mention symbols that a run has bound by then.
            if self._age(value) > self._age(atom) or (shared and d.size(value) >= d.size(atom)):
                continue
            if shared and atom.is_Symbol:
                continue
            positive = all(coefficient > 0 for coefficient in terms(value).values())
            shrinks = d.size(value) <= d.size(atom)
            yield (self._age(atom), shrinks, positive, nodes.order_key(atom)), atom, value

    def _age(self, dim: Dim) -> int:
        return max((self.age.get(symbol, 0) for symbol in d.symbols_in(dim)), default=0)

    def _replace(self, atom: sympy.Expr, value: Dim) -> list[Cond]:
        low, high = self._atom_interval(atom)
        again = self._withdraw(atom)
        again += [d.ge(value, int(low))] if math.isfinite(low) else []
        again += [d.le(value, int(high))] if math.isfinite(high) else []
        if atom.is_Symbol:
            again += self._withdraw_solved(atom)
        elif isinstance(atom, nodes.FloorDiv) and isinstance(value, int):
            # What the equality says of the numerator would be lost once the atom is gone.
            again += [d.ge(atom, value), d.le(atom, value)]
        self.bounds.pop(atom, None)
        self.replaced[atom] = value
        return again

    def _withdraw_solved(self, symbol: Symbol) -> list[Cond]:
        """Take back the solved facts whose keys mention a symbol that is about to go."""

        def stale(table: dict[Dim, object]) -> list[Dim]:
            return [key for key in table if key != symbol and symbol in d.symbols_in(key)]

        again = [d.eq(key, self.replaced.pop(key)) for key in stale(dict(self.replaced))]
        for key in stale(dict(self.bounds)):
            low, high = self.bounds.pop(key)
            again += [d.ge(key, int(low))] if math.isfinite(low) else []
            again += [d.le(key, int(high))] if math.isfinite(high) else []
        for key in [key for key in self.multiples if symbol in d.symbols_in(key)]:
            again.append(d.eq(d.mod(key, self.multiples.pop(key)), 0))
        return again

    def _record(self, fact: Cond) -> None:
        for symbol in d.symbols_in(fact):
            self.others[symbol] = (*self.others.get(symbol, ()), fact)

    def _withdraw(self, dim: Dim, kind: type = nodes.Condition) -> list[Cond]:
        """Take back the unsolved facts about `dim`, which may say more when assumed again."""
        facts = [fact for fact in self.about(dim) if isinstance(fact, kind)]
        gone = set(facts)
        for symbol in {symbol for fact in facts for symbol in d.symbols_in(fact)}:
            self.others[symbol] = tuple(fact for fact in self.others[symbol] if fact not in gone)
        return facts


def _lone_atom(dim: Dim) -> sympy.Expr | None:
    """The atom, if `dim` is one or its negative."""
    (monomial, coefficient), *rest = terms(dim).items()
    return monomial[0] if not rest and len(monomial) == 1 and abs(coefficient) == 1 else None
