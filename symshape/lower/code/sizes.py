"""Dims and conditions as code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import sympy

from symshape.lower.code import tree as c
from symshape.lower.code.tree import Code, CodeType
from symshape.symbolic.dims import Dim, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.intervals import interval
from symshape.symbolic.dims.polynomial import Monomial, terms

_COMPARISONS = {nodes.IsZero: "==", nodes.NonZero: "!=", nodes.NonNegative: ">="}
_CONNECTIVES = {nodes.All: "&&", nodes.AnyOf: "||"}
_FUNCTIONS: dict[type, str] = {
    nodes.FloorDiv: "floordiv",
    nodes.Mod: "mod",
    nodes.Min: "min",
    nodes.Max: "max",
    nodes.Broadcast: "broadcast",
}


class Arithmetic(ABC):
    """Formulas in int64. A subclass says what each symbol is, and may name other atoms too."""

    integer: ClassVar[CodeType] = "int64"
    prefix: ClassVar[str] = "ss_"  # of the functions on that type

    @abstractmethod
    def atom(self, atom: sympy.Expr) -> Code: ...

    def term(self, coefficient: int, monomial: Monomial) -> Code:
        return c.chain("*", [c.Number(coefficient), *map(self.atom, monomial)])

    def __call__(self, dim: Dim) -> Code:
        if isinstance(dim, int):
            return self.term(int(dim), ())
        total: Code = c.ZERO
        for monomial, coefficient in sorted(terms(dim).items(), key=lambda term: term[1] < 0):
            term = self.term(abs(coefficient), monomial)
            if coefficient > 0:
                total += term
            else:
                total = -term if total == c.ZERO else total - term
        return total

    def function(self, atom: sympy.Expr) -> Code:
        """An atom that is no symbol, worked out from its arguments."""
        kind, given = type(atom), arguments(atom)
        first, *rest = map(self, given)
        if kind in _COMPARISONS:
            return c.binary(_COMPARISONS[kind], first, 0)
        if kind in _CONNECTIVES:
            return c.chain(_CONNECTIVES[kind], [first, *rest])
        if kind is nodes.Select:
            return c.Convert(self.integer, c.Choice(first, *rest))
        if kind in (nodes.FloorDiv, nodes.Mod) and self.truncation_floors(*given):
            return first / rest[0] if kind is nodes.FloorDiv else first % rest[0]
        for other in rest:
            first = c.call(self.prefix + _FUNCTIONS[kind], first, other)
        return first

    def truncation_floors(self, top: Dim, bottom: Dim) -> bool:
        return isinstance(bottom, int) and 0 < bottom < 1 << 63 and interval(top)[0] >= 0
