"""Short names for the long formulas that a listing would repeat."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable

import sympy

from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments, order_key
from symshape.symbolic.dims.intervals import interval

_LONG = 28  # characters


class Shorthand:
    """`show` prints a dim with the names in it, and `definitions` says what they stand for."""

    def __init__(self, dims: Iterable[Dim]) -> None:
        dims = list(dims)
        uses: Counter[Dim] = Counter(dim for dim in dims if not isinstance(dim, int))
        taken = {symbol.name for dim in uses for symbol in d.symbols_in(dim)}
        wholes = set(uses)
        named = []
        # From the outside in: what is inside a named formula is written only once.
        for formula in sorted(_parts(wholes), key=lambda f: (-d.size(f), order_key(f))):
            times = uses[formula]
            if times > 1 and _nameable(formula, formula in wholes):
                named.append(formula)
                times = 1
            for argument in arguments(formula):
                uses[argument] += times
        names = (name for index in itertools.count(1) if (name := f"d{index}") not in taken)
        self._names: dict[Dim, Symbol] = {}
        self._inner: dict[Dim, Dim] = {}
        self.definitions: list[tuple[str, str]] = []
        # Inside a formula an odd name needs its alias, which then serves for the whole listing.
        within = (d.symbols_in(dim) for dim in wholes if not isinstance(dim, Symbol))
        self._aliased = not all(d.is_plain_name(s.name) for symbols in within for s in symbols)
        for formula in _in_reading_order(dims, set(named)):
            if len(text := self.show(formula)) >= _LONG:
                symbol = self._names[formula] = d.symbol(next(names))
                self.definitions.append((symbol.name, text))
                if _never_negative(formula):
                    self._inner[formula] = symbol

    def show(self, dim: Dim) -> str:
        if self._aliased and isinstance(dim, Symbol):
            return d.aliases([dim])[dim]
        return d.show(self._names.get(dim) or d.substitute(dim, self._inner))


def _in_reading_order(dims: Iterable[Dim], wanted: set[sympy.Expr]) -> list[sympy.Expr]:
    """As they first appear, each after those inside it."""
    seen: dict[sympy.Expr, None] = {}

    def visit(dim: Dim) -> None:
        if not isinstance(dim, int | Symbol) and dim not in seen:
            for argument in arguments(dim):
                visit(argument)
            seen[dim] = None

    for dim in dims if wanted else ():
        visit(dim)
    return [dim for dim in seen if dim in wanted]


def _never_negative(formula: Dim) -> bool:
    """Only then can a symbol take its place inside another formula."""
    return interval(formula)[0] >= 0


def _nameable(formula: Dim, whole: bool) -> bool:
    if d.is_condition(formula) or len(d.show(formula)) < _LONG:
        return False
    return whole or (isinstance(formula, nodes.Function) and _never_negative(formula))


def _parts(dims: Iterable[Dim]) -> set[sympy.Expr]:
    found: set[sympy.Expr] = set()
    pending = list(dims)
    while pending:
        dim = pending.pop()
        if not isinstance(dim, int) and not dim.is_Symbol and dim not in found:
            found.add(dim)
            pending += arguments(dim)
    return found
