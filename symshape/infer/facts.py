"""What is known about the sizes at some point of a graph."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import sympy

from symshape.infer import periodic, samples
from symshape.infer import simplify as simplifier
from symshape.infer.effort import Effort
from symshape.infer.table import Table
from symshape.ir import dims as d
from symshape.ir.dims import Cond, Dim, Symbol, intervals, nodes
from symshape.ir.dims.intervals import Interval
from symshape.ir.dims.nodes import arguments
from symshape.ir.dims.polynomial import atoms, linear_in, split_constant, terms
from symshape.ir.graph import Binding

# Forgetting a fact is always sound, and these keep each question's cost bounded.
_MOST_FACTS = 48  # filed under one symbol
_MOST_CONSEQUENCES = 2000  # followed up from one assumption
# Case splits multiply, so they are bounded in depth and kept away from large formulas.
_DEEPEST_CASE = 3
_LARGEST_SPLIT = 120
_MOST_SPLIT_SYMBOLS = 10
_SPLIT_STEPS = 4


class Facts:
    """A set of conditions that hold, kept in the forms that the prover can use.

    Every question has three answers: `decide` gives True, False, or None for "cannot tell".
    """

    def __init__(self) -> None:
        self.bounds: Table[sympy.Expr, Interval] = Table()  # of single atoms
        self.replaced: Table[sympy.Expr, Dim] = Table()  # solved equalities
        self.multiples: Table[Dim, int] = Table()  # a dim, and a number that divides it
        self.remainders: Table[Symbol, periodic.Remainders] = Table()
        self.others: Table[Symbol, tuple[Cond, ...]] = Table()  # the rest, by `_subjects`
        self._solved: Table[Symbol, tuple[Dim, ...]] = Table()  # the keys of the first three
        self.age: dict[Symbol, int] = {}  # when a run binds a data-dependent symbol
        self.samples = samples.EVERY_SAMPLE  # those that meet the facts
        self.impossible = False
        self.depth = 0  # how many case splits deep these facts are
        self.effort = Effort()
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
        copy.bounds, copy.replaced = self.bounds.copy(), self.replaced.copy()
        copy.multiples, copy.others = self.multiples.copy(), self.others.copy()
        copy._solved, copy.effort = self._solved.copy(), self.effort
        copy.remainders, copy.samples = self.remainders.copy(), self.samples
        copy.age, copy.impossible, copy.depth = self.age, self.impossible, depth
        return copy

    def given(self, condition: Cond) -> Facts:
        """The facts of one case. The result is shared, so assume nothing more in it."""
        if (case := self._cases.get(condition)) is None:
            case = self._cases[condition] = self.fork(self.depth + 1)
            case.assume(condition)
        return case

    def may_split(self, dim: Dim) -> bool:
        """Whether a formula may still be taken case by case, which uses up some effort."""
        small = self.depth < _DEEPEST_CASE and d.size(dim) <= _LARGEST_SPLIT >> self.depth
        return (
            small
            and len(d.symbols_in(dim)) <= _MOST_SPLIT_SYMBOLS
            and self.effort.spend(_SPLIT_STEPS)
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
            with self.effort:
                result = self.simplified[dim] = simplifier.simplify(self, dim)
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
            result = self._intervals[dim] = intervals.of_polynomial(dim, self._atom_interval)
        return result

    def _atom_interval(self, atom: sympy.Expr) -> Interval:
        if isinstance(value := self.replaced.get(atom), int):
            return value, value
        low, high = intervals.of_function(atom, self.interval)
        known_low, known_high = self.bounds.get(atom) or intervals.EVERYTHING
        return max(low, known_low), min(high, known_high)

    def about(self, dim: Dim) -> Iterator[Cond]:
        """The unsolved facts that share a symbol with `dim`."""
        if not self.others:
            return iter(())
        symbols = sorted(d.symbols_in(dim), key=nodes.order_key)
        return iter(dict.fromkeys(f for symbol in symbols for f in self.others.get(symbol) or ()))

    def knows(self, condition: Cond) -> bool:
        """Whether this very condition is on record."""
        return any(condition in (self.others.get(s) or ()) for s in d.symbols_in(condition))

    def bind(self, binding: Binding) -> None:
        self.age.setdefault(binding.symbol, len(self.age) + 1)
        self.assume(binding.bounds)

    def assume(self, condition: Cond) -> None:
        """Take a condition as true from here on."""
        with self.effort:
            self._follow([condition])

    def _follow(self, pending: list[Cond]) -> None:
        for _ in range(_MOST_CONSEQUENCES):
            if not pending or self.impossible:
                return
            fact = self.simplify(pending.pop())
            if isinstance(fact, int):
                self.impossible = not fact
            elif isinstance(fact, nodes.All):
                pending += arguments(fact)
            else:
                self.samples = self.samples and self.samples & samples.meeting(fact)
                pending += self._learn(fact) + self._learn_remainders(fact)
                self._changed()

    def _learn_remainders(self, fact: sympy.Expr) -> list[Cond]:
        """`h//4 == 2*(h//8)`, `h//2 == 2*(h//4)` and `h % 2 == 0` add up to `h % 8 == 0`."""
        before = self.remainders_in(fact)
        if (left := periodic.narrowed(before, fact)) == before or not any(left):
            return []
        (symbol,) = d.symbols_in(fact)
        self.remainders[symbol] = left
        if left[0] and periodic.as_remainder(symbol, left) is not None:
            self.multiples[symbol] = math.lcm(
                len(left) // sum(left), self.multiples.get(symbol) or 1
            )
            self._file(self._solved, symbol)
        return self._withdraw(symbol, nodes.AnyOf) + self._least_with_remainder(symbol)

    def _least_with_remainder(self, symbol: sympy.Expr) -> list[Cond]:
        """A positive multiple of 32 is at least 32."""
        allowed, low = self.remainders.get(symbol), self._atom_interval(symbol)[0]
        if allowed is None:
            return []
        return [d.ge(symbol, int(low) + (2 * allowed)[int(low) % len(allowed) :].index(True))]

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
        self._file(self.others, fact)
        return again + self._through_late_symbol(fact)

    def _through_late_symbol(self, fact: sympy.Expr) -> list[Cond]:
        """`count <= a*b` and `count >= 1` say something of `a` and `b` alone."""
        subject, *_ = self._subjects(fact)
        if subject not in self.age or not isinstance(fact, nodes.NonNegative):
            return []
        slope, rest = linear_in(arguments(fact)[0], subject) or (0, 0)
        if not isinstance(slope, int) or slope >= 0 or subject in d.symbols_in(rest):
            return []
        low = int(self.interval(subject)[0])
        return [d.ge(rest, -slope * low)] if low else []

    def _learn_bounds(self, atom: sympy.Expr, low: float, high: float) -> list[Cond]:
        known_low, known_high = self._atom_interval(atom)
        low, high = max(low, known_low), min(high, known_high)
        if low == high:
            return self._replace(atom, int(low))
        self.bounds[atom] = low, high
        if not atom.is_Symbol:
            self._file(self._solved, atom)
        self.impossible = low > high
        return self._withdraw(atom) + self._least_with_remainder(atom)

    def _learn_zero(self, fact: Cond, dim: Dim) -> list[Cond]:
        if not isinstance(fact, nodes.IsZero):
            self._file(self.others, d.ge(dim, 0))
            return []
        if isinstance(dim, nodes.Mod) and isinstance(period := arguments(dim)[1], int):
            multiple = arguments(dim)[0]
            self.multiples[multiple] = math.lcm(period, self.multiples.get(multiple) or 1)
            self._file(self._solved, multiple)
            return self._withdraw(dim)
        if solutions := list(self._solutions(dim)):
            _, atom, value = max(solutions, key=lambda solution: solution[0])
            return self._replace(atom, value)
        self._file(self.others, fact)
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
        again = self._withdraw(atom) + _within(value, low, high)
        if atom.is_Symbol:
            again += self._withdraw_solved(atom)
        else:
            self._file(self._solved, atom)
            if isinstance(atom, nodes.FloorDiv) and isinstance(value, int):
                # What the equality says of the numerator would be lost once the atom is gone.
                again += _within(atom, value, value)
        self.bounds.pop(atom)
        self.replaced[atom] = value
        return again

    def _withdraw_solved(self, symbol: Symbol) -> list[Cond]:
        """Take back the solved facts whose keys mention a symbol that is about to go."""
        again = []
        for key in self._solved.pop(symbol) or ():
            if (period := self.multiples.pop(key)) is not None:
                again.append(d.eq(d.mod(key, period), 0))
            if key != symbol:
                if (value := self.replaced.pop(key)) is not None:
                    again.append(d.eq(key, value))
                again += _within(key, *(self.bounds.pop(key) or intervals.EVERYTHING))
        return again

    def _subjects(self, dim: Dim) -> Collection[Symbol]:
        """The symbols that a fact is filed under.

        A fact with data-dependent symbols is about the last of them. Filed under `batch` too,
        thousands of such facts would slow every question down.
        """
        symbols = d.symbols_in(dim)
        late = [symbol for symbol in symbols if symbol in self.age]
        return [max(late, key=self.age.__getitem__)] if late else symbols

    def _file(self, table: Table[Symbol, tuple[Dim, ...]], entry: Dim) -> None:
        for symbol in self._subjects(entry):
            if entry not in (entries := table.get(symbol) or ()):
                table[symbol] = (*entries[-_MOST_FACTS:], entry)

    def _withdraw(self, dim: Dim, kind: type = nodes.Condition) -> list[Cond]:
        """Take back the unsolved facts about `dim`, which may say more when assumed again."""
        if self.effort.left < 0:
            return []
        facts = [fact for fact in self.about(dim) if isinstance(fact, kind)]
        gone = set(facts)
        for symbol in {symbol for fact in facts for symbol in self._subjects(fact)}:
            self.others[symbol] = tuple(f for f in self.others.get(symbol) or () if f not in gone)
        return facts


def _within(dim: Dim, low: float, high: float) -> list[Cond]:
    ends = ((d.ge, low), (d.le, high))
    return [compare(dim, int(end)) for compare, end in ends if abs(end) != math.inf]


def _lone_atom(dim: Dim) -> sympy.Expr | None:
    """The atom, if `dim` is one or its negative."""
    (monomial, coefficient), *rest = terms(dim).items()
    return monomial[0] if not rest and len(monomial) == 1 and abs(coefficient) == 1 else None
