"""Taking in a new fact: solving it, and looking again at the facts that it may sharpen."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import sympy

from symshape.symbolic import dims as d
from symshape.symbolic import periodic, samples
from symshape.symbolic.dims import Cond, Dim, Symbol, intervals, nodes
from symshape.symbolic.dims.expressions import arguments, order_key
from symshape.symbolic.dims.polynomial import atoms, linear_in, split_constant, terms
from symshape.symbolic.knowledge import Knowledge
from symshape.symbolic.table import Table

# Forgetting a fact is always sound, and these keep each question's cost bounded.
_MOST_FACTS = 48  # filed under one symbol
_MOST_CONSEQUENCES = 2000  # followed up from one assumption


def follow(facts: Knowledge, pending: list[Cond]) -> None:
    for _ in range(_MOST_CONSEQUENCES):
        if not pending or facts.impossible:
            return
        fact = facts.simplify(pending.pop())
        if isinstance(fact, int):
            facts.impossible = not fact
        elif isinstance(fact, nodes.All):
            pending += arguments(fact)
        else:
            facts.samples = facts.samples and facts.samples & samples.meeting(fact)
            pending += _learn(facts, fact) + _learn_remainders(facts, fact)
            facts.changed()


def _learn_remainders(facts: Knowledge, fact: sympy.Expr) -> list[Cond]:
    """`h//4 == 2*(h//8)`, `h//2 == 2*(h//4)` and `h % 2 == 0` add up to `h % 8 == 0`."""
    before = facts.remainders_in(fact)
    if (left := periodic.narrowed(before, fact)) == before or not any(left):
        return []
    (symbol,) = d.symbols_in(fact)
    facts.remainders[symbol] = left
    if left[0] and periodic.as_remainder(symbol, left) is not None:
        facts.multiples[symbol] = math.lcm(len(left) // sum(left), facts.multiples.get(symbol) or 1)
        _file(facts, facts.solved, symbol)
    return _withdraw(facts, symbol, nodes.AnyOf) + _least_with_remainder(facts, symbol)


def _least_with_remainder(facts: Knowledge, symbol: sympy.Expr) -> list[Cond]:
    """A positive multiple of 32 is at least 32."""
    if not isinstance(symbol, Symbol) or (allowed := facts.remainders.get(symbol)) is None:
        return []
    low = facts.atom_interval(symbol)[0]
    return [d.ge(symbol, int(low) + (2 * allowed)[int(low) % len(allowed) :].index(True))]


def _learn(facts: Knowledge, fact: sympy.Expr) -> list[Cond]:
    """Record one fact, and return those that follow from it or need another look."""
    dim = arguments(fact)[0]
    if isinstance(fact, nodes.IsZero):
        return _learn_zero(facts, fact, dim)
    if isinstance(fact, nodes.NonNegative):
        variable, constant = split_constant(dim)
        if (atom := _lone_atom(variable)) is not None:
            ends = (-constant, math.inf) if atom == variable else (-math.inf, constant)
            return _learn_bounds(facts, atom, *ends)
        if facts.proves(d.le(dim, 0)):
            return _learn_zero(facts, d.eq(dim, 0), dim)
    if isinstance(fact, nodes.NonZero):
        if facts.proves(d.ge(dim, 0)):
            return [d.ge(dim, 1)]
        if facts.proves(d.le(dim, 0)):
            return [d.le(dim, -1)]
    again = [] if isinstance(fact, nodes.AnyOf) else _withdraw(facts, fact, nodes.AnyOf)
    _file(facts, facts.others, fact)
    return again + _through_late_symbol(facts, fact)


def _through_late_symbol(facts: Knowledge, fact: sympy.Expr) -> list[Cond]:
    """`count <= a*b` and `count >= 1` say something of `a` and `b` alone."""
    subject, *_ = _subjects(facts, fact)
    if subject not in facts.age or not isinstance(fact, nodes.NonNegative):
        return []
    slope, rest = linear_in(arguments(fact)[0], subject) or (0, 0)
    if not isinstance(slope, int) or slope >= 0 or subject in d.symbols_in(rest):
        return []
    low = int(facts.interval(subject)[0])
    return [d.ge(rest, -slope * low)] if low else []


def _learn_bounds(facts: Knowledge, atom: sympy.Expr, low: float, high: float) -> list[Cond]:
    known_low, known_high = facts.atom_interval(atom)
    low, high = max(low, known_low), min(high, known_high)
    if low == high:
        return _replace(facts, atom, int(low))
    facts.bounds[atom] = low, high
    if not atom.is_Symbol:
        _file(facts, facts.solved, atom)
    facts.impossible = low > high
    return _withdraw(facts, atom) + _least_with_remainder(facts, atom)


def _learn_zero(facts: Knowledge, fact: Cond, dim: Dim) -> list[Cond]:
    if not isinstance(fact, nodes.IsZero):
        _file(facts, facts.others, d.ge(dim, 0))
        return []
    if isinstance(dim, nodes.Mod) and isinstance(period := arguments(dim)[1], int):
        multiple = arguments(dim)[0]
        facts.multiples[multiple] = math.lcm(period, facts.multiples.get(multiple) or 1)
        _file(facts, facts.solved, multiple)
        return _withdraw(facts, dim)
    if solutions := list(_solutions(facts, dim)):
        _, atom, value = max(solutions, key=lambda solution: solution[0])
        return _replace(facts, atom, value)
    _file(facts, facts.others, fact)
    return []


def _solutions(facts: Knowledge, dim: Dim) -> Iterator[tuple[tuple[object, ...], sympy.Expr, Dim]]:
    """Each way to solve `dim == 0` for an atom, with a key that is highest for the best."""
    for atom in atoms(dim):
        slope, rest = linear_in(dim, atom) or (0, 0)
        if slope not in (1, -1):
            continue
        value = d.mul(-slope, rest)
        shared = d.symbols_in(atom) & d.symbols_in(value)
        # A formula may only mention symbols that a run has bound by then.
        if _age(facts, value) > _age(facts, atom) or (shared and d.size(value) >= d.size(atom)):
            continue
        if shared and atom.is_Symbol:
            continue
        positive = all(coefficient > 0 for coefficient in terms(value).values())
        shrinks = d.size(value) <= d.size(atom)
        yield (_age(facts, atom), shrinks, positive, order_key(atom)), atom, value


def _age(facts: Knowledge, dim: Dim) -> int:
    return max((facts.age.get(symbol, 0) for symbol in d.symbols_in(dim)), default=0)


def _replace(facts: Knowledge, atom: sympy.Expr, value: Dim) -> list[Cond]:
    low, high = facts.atom_interval(atom)
    again = _withdraw(facts, atom) + _within(value, low, high)
    if isinstance(atom, Symbol):
        again += _withdraw_solved(facts, atom)
    else:
        _file(facts, facts.solved, atom)
        if isinstance(atom, nodes.FloorDiv) and isinstance(value, int):
            # What the equality says of the numerator would be lost once the atom is gone.
            again += _within(atom, value, value)
    facts.bounds.pop(atom)
    facts.replaced[atom] = value
    return again


def _withdraw_solved(facts: Knowledge, symbol: Symbol) -> list[Cond]:
    """Take back the solved facts whose keys mention a symbol that is about to go."""
    again = []
    for key in facts.solved.pop(symbol) or ():
        if (period := facts.multiples.pop(key)) is not None:
            again.append(d.eq(d.mod(key, period), 0))
        if key != symbol and not isinstance(key, int):
            if (value := facts.replaced.pop(key)) is not None:
                again.append(d.eq(key, value))
            again += _within(key, *(facts.bounds.pop(key) or intervals.EVERYTHING))
    return again


def _subjects(facts: Knowledge, dim: Dim) -> Collection[Symbol]:
    """The symbols that a fact is filed under.

    A fact with data-dependent symbols is about the last of them. Filed under `batch` too,
    thousands of such facts would slow every question down.
    """
    symbols = d.symbols_in(dim)
    late = [symbol for symbol in symbols if symbol in facts.age]
    return [max(late, key=facts.age.__getitem__)] if late else symbols


def _file(facts: Knowledge, table: Table[Symbol, tuple[Dim, ...]], entry: Dim) -> None:
    for symbol in _subjects(facts, entry):
        if entry not in (entries := table.get(symbol) or ()):
            table[symbol] = (*entries[-_MOST_FACTS:], entry)


def _withdraw(facts: Knowledge, dim: Dim, kind: type = nodes.Condition) -> list[Cond]:
    """Take back the unsolved facts about `dim`, which may say more when assumed again."""
    if facts.budget.left < 0:
        return []
    taken = [fact for fact in facts.about(dim) if isinstance(fact, kind)]
    gone = set(taken)
    for symbol in {symbol for fact in taken for symbol in _subjects(facts, fact)}:
        facts.others[symbol] = tuple(f for f in facts.others.get(symbol) or () if f not in gone)
    return taken


def _within(dim: Dim, low: float, high: float) -> list[Cond]:
    ends = ((d.ge, low), (d.le, high))
    return [compare(dim, int(end)) for compare, end in ends if abs(end) != math.inf]


def _lone_atom(dim: Dim) -> sympy.Expr | None:
    """The atom, if `dim` is one or its negative."""
    (monomial, coefficient), *rest = terms(dim).items()
    return monomial[0] if not rest and len(monomial) == 1 and abs(coefficient) == 1 else None
