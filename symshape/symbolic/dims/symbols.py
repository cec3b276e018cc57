"""The symbols that stand for sizes."""

from __future__ import annotations

import sympy


class Symbol(sympy.Symbol):
    """It equals sympy's own symbol of that name and assumptions, and `subs` finds it by name alone.

    The class has sympy's name since that is part of a symbol's hash, order and printed form.
    """

    __slots__ = ()
    __hash__ = sympy.Symbol.__hash__

    def __eq__(self, other: object) -> bool:
        if type(other) is Symbol:
            return self is other or self.name == other.name
        if type(other) is sympy.Symbol:
            return bool(other == sympy.Symbol(self.name, integer=True, nonnegative=True))
        return False if getattr(other, "__sympy__", None) else NotImplemented

    def _eval_subs(self, old: sympy.Expr, new: sympy.Expr) -> sympy.Expr | None:
        return new if type(old) is sympy.Symbol and old.name == self.name else None
