"""The sympy classes that dims are made of, and what each means on integers.

Sympy's own Min, Piecewise and floor cost milliseconds to build and its Mod has wrong rewrites, so
the integer functions are ours. They only evaluate; `algebra` and `conditions` simplify.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar, ParamSpec, TypeAlias, TypeVar, cast

import sympy
from sympy import Symbol as Symbol

from symshape.base import limits
from symshape.base.errors import LimitError

Dim: TypeAlias = int | sympy.Expr
Cond: TypeAlias = bool | sympy.Expr

P = ParamSpec("P")
R = TypeVar("R")


def memoized(function: Callable[P, R]) -> Callable[P, R]:
    """Cache a pure function of dims. Models repeat a few formulas thousands of times."""
    return cast(Callable[P, R], lru_cache(maxsize=1 << 15, typed=True)(function))


class Function(sympy.Function):  # type: ignore[misc]
    """An integer function, defined by `compute`."""

    is_integer = True
    compute: ClassVar[Callable[..., int]]

    @classmethod
    def eval(cls, *args: sympy.Expr) -> sympy.Integer | None:
        if all(arg.is_Integer for arg in args):
            return sympy.Integer(int(cls.compute(*map(int, args))))
        return None

    def _sympystr(self, printer: Any) -> str:
        from symshape.symbolic.dims.printer import show

        text = show(self)
        bare = isinstance(self, Min | Max) or printer._print_level == 1
        return text if bare else f"({text})"


# A rule that divides also requires a divisor other than 0, so the value at 0 only has to exist.
class FloorDiv(Function):
    compute = staticmethod(lambda a, b: a // b if b else 0)


class Mod(Function):
    compute = staticmethod(lambda a, b: a % b if b else 0)


class Min(Function):
    compute = staticmethod(min)


class Max(Function):
    compute = staticmethod(max)


class Broadcast(Function):
    """The first argument that is not 1."""

    compute = staticmethod(lambda *sizes: next((size for size in sizes if size != 1), 1))


class Select(Function):
    compute = staticmethod(lambda condition, a, b: a if condition else b)


class Condition(Function):
    """A truth value. It enters arithmetic only as the first argument of a Select."""


class IsZero(Condition):
    compute = staticmethod(lambda a: a == 0)


class NonZero(Condition):
    compute = staticmethod(lambda a: a != 0)


class NonNegative(Condition):
    compute = staticmethod(lambda a: a >= 0)


class All(Condition):
    compute = staticmethod(lambda *parts: all(parts))


class AnyOf(Condition):
    compute = staticmethod(lambda *parts: any(parts))


@memoized
def symbol(name: str) -> Symbol:
    return sympy.Symbol(name, integer=True, nonnegative=True)


def is_condition(value: object) -> bool:
    return isinstance(value, bool | Condition)


@memoized
def arguments(node: sympy.Expr) -> tuple[Dim, ...]:
    """A node's arguments, with Python integers in place of sympy's."""
    return tuple(int(arg) if arg.is_Integer else arg for arg in node.args)


@memoized
def symbols_in(dim: Dim) -> frozenset[Symbol]:
    if isinstance(dim, int):
        return frozenset()
    if dim.is_Symbol:
        return frozenset([dim])
    return frozenset().union(*map(symbols_in, arguments(dim)))


@memoized
def divisors(dim: Dim) -> tuple[Dim, ...]:
    """The formulas that `dim` divides by."""
    if isinstance(dim, int):
        return ()
    args = arguments(dim)
    own = args[1:] if isinstance(dim, FloorDiv | Mod) and not isinstance(args[1], int) else ()
    return tuple(dict.fromkeys([*own, *(divisor for arg in args for divisor in divisors(arg))]))


@memoized
def size(dim: Dim) -> int:
    """How many symbols, numbers and operators the formula has when written out."""
    if isinstance(dim, int):
        return 1
    if dim.is_Pow:
        return size(dim.base) * int(dim.exp)
    args = arguments(dim)
    # These are written twice: once to test them, and once to use them.
    tested = args[:-1] if isinstance(dim, Broadcast) else ()
    if isinstance(dim, FloorDiv | Mod) and not isinstance(args[1], int):
        tested = args[1:]
    return 1 + sum(map(size, args)) + sum(size(arg) - 1 for arg in tested)


@memoized
def _depth(dim: Dim) -> int:
    if isinstance(dim, int):
        return 0
    return isinstance(dim, Function) + max(map(_depth, arguments(dim)), default=0)


@memoized
def order_key(dim: Dim) -> tuple[int, str]:
    """A total order that is the same in every process: symbols, then formulas, then numbers."""
    if isinstance(dim, int):
        return 2, str(dim)
    if dim.is_Symbol:
        return 0, dim.name
    return 1, f"{type(dim).__name__}({','.join(order_key(arg)[1] for arg in arguments(dim))})"


def too_large() -> LimitError:
    return LimitError(
        f"a size formula grew past the limit of {limits.FORMULA_SIZE} terms, "
        f"{limits.FORMULA_DEPTH} levels or {limits.INTEGER_BITS}-bit numbers"
    )


def within_limits(node: sympy.Expr) -> sympy.Expr:
    if size(node) > limits.FORMULA_SIZE or _depth(node) > limits.FORMULA_DEPTH:
        raise too_large()
    return node


def make(function: type[Function], *args: Dim) -> sympy.Expr:
    """Apply a function as it is, with no simplification."""
    parts = (sympy.Integer(arg) if isinstance(arg, int) else arg for arg in args)
    return within_limits(sympy.Expr.__new__(function, *parts))
