"""Sizes that data decides, replaced by their bounds."""

from __future__ import annotations

import sympy

from symshape.ir.graph import Binding
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.intervals import interval
from symshape.symbolic.dims.polynomial import terms
from symshape.symbolic.dims.transform import CONSTRUCTORS


class DimBounds:
    """Bounds on dims, free of the given symbols. One without an upper bound stays as it is."""

    def __init__(self, bindings: list[Binding]) -> None:
        self._ends = {b.symbol: (b.low, b.high) for b in bindings if b.high is not None}
        self._known: dict[tuple[Dim, bool], Dim] = {}
        self.used: set[Symbol] = set()

    def upper(self, dim: Dim) -> Dim:
        return self._end(dim, True)

    def affects(self, dim: Dim) -> bool:
        return not self._ends.keys().isdisjoint(d.symbols_in(dim))

    def _end(self, dim: Dim, upper: bool) -> Dim:
        if not self.affects(dim):
            return dim
        if (dim, upper) not in self._known:
            self._known[dim, upper] = d.total(
                self._of_term(monomial, coefficient, upper == (coefficient > 0))
                for monomial, coefficient in terms(dim).items()
            )
        return self._known[dim, upper]

    def _of_term(self, monomial: tuple[sympy.Expr, ...], coefficient: int, upper: bool) -> Dim:
        if len(monomial) > 1 and any(interval(atom)[0] < 0 for atom in monomial):
            return d.prod([coefficient, *monomial])  # a sign is unknown, so no end is the greater
        return d.prod([coefficient, *(self._of_atom(atom, upper) for atom in monomial)])

    def _of_atom(self, atom: sympy.Expr, upper: bool) -> Dim:
        if not self.affects(atom):
            return atom
        if isinstance(atom, Symbol):
            self.used.add(atom)
            return self._end(self._ends[atom][upper], upper)
        args = arguments(atom)
        if isinstance(atom, nodes.Min | nodes.Max):
            return CONSTRUCTORS[type(atom)](*(self._end(arg, upper) for arg in args))
        if isinstance(atom, nodes.Select | nodes.Broadcast):
            cases = args[1:] if isinstance(atom, nodes.Select) else args
            return (d.maximum if upper else d.minimum)(*(self._end(case, upper) for case in cases))
        top, bottom = args
        if interval(bottom)[0] < 0:
            return atom
        if isinstance(atom, nodes.Mod):
            return d.maximum(d.sub(self.upper(bottom), 1), 0) if upper else 0
        if self.affects(bottom):
            return (d.maximum if upper else d.minimum)(self._end(top, upper), 0)
        return d.floordiv(self._end(top, upper), bottom)
