"""The sympy classes that dims are made of, and what each means on integers.

Sympy's own Min, Piecewise and floor cost milliseconds to build and its Mod has wrong rewrites, so
the integer functions are ours. They only evaluate; `algebra` and `conditions` simplify.
"""

from __future__ import annotations

from typing import Any

import sympy

from symshape.symbolic.dims.expressions import Dim, DimCall, arguments, memoized, within_limits
from symshape.symbolic.dims.printer import show


class Function(DimCall):
    """A call that sympy's `str` prints as `show` does."""

    def _sympystr(self, printer: Any) -> str:
        text = show(self)
        bare = isinstance(self, Min | Max) or printer._print_level == 1
        return text if bare else f"({text})"


# A rule that divides also requires a divisor other than 0, so the value at 0 only has to exist.
class FloorDiv(Function):
    operator = "//"
    compute = staticmethod(lambda a, b: a // b if b else 0)


class Mod(Function):
    operator = "%"
    compute = staticmethod(lambda a, b: a % b if b else 0)


class Min(Function):
    operator = "min"
    compute = staticmethod(min)


class Max(Function):
    operator = "max"
    compute = staticmethod(max)


class Broadcast(Function):
    """The first argument that is not 1."""

    operator = "broadcast"
    compute = staticmethod(lambda *sizes: next((size for size in sizes if size != 1), 1))


class Select(Function):
    operator = "if"
    compute = staticmethod(lambda condition, a, b: a if condition else b)


class Condition(Function):
    """A truth value. It enters arithmetic only as the first argument of a Select."""


class IsZero(Condition):
    operator = "=="
    compute = staticmethod(lambda a: a == 0)


class NonZero(Condition):
    operator = "!="
    compute = staticmethod(lambda a: a != 0)


class NonNegative(Condition):
    operator = ">="
    compute = staticmethod(lambda a: a >= 0)


class All(Condition):
    operator = "and"
    compute = staticmethod(lambda *parts: all(parts))


class AnyOf(Condition):
    operator = "or"
    compute = staticmethod(lambda *parts: any(parts))


def is_condition(value: object) -> bool:
    return isinstance(value, bool | Condition)


@memoized
def divisors(dim: Dim) -> tuple[Dim, ...]:
    """The formulas that `dim` divides by."""
    if isinstance(dim, int):
        return ()
    args = arguments(dim)
    own = args[1:] if isinstance(dim, FloorDiv | Mod) and not isinstance(args[1], int) else ()
    return tuple(dict.fromkeys([*own, *(divisor for arg in args for divisor in divisors(arg))]))


def make(function: type[Function], *args: Dim) -> sympy.Expr:
    """Apply a function as it is, with no simplification."""
    parts = (sympy.Integer(arg) if isinstance(arg, int) else arg for arg in args)
    return within_limits(sympy.Expr.__new__(function, *parts))
