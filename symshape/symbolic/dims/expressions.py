"""What every dim has, whichever functions it calls: arguments, symbols, a size and an order."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar, ParamSpec, TypeAlias, TypeVar, cast

import sympy
from sympy import Symbol as Symbol

from symshape.base import limits
from symshape.base.errors import LimitError
from symshape.symbolic.dims.symbols import Symbol as SizeSymbol

Dim: TypeAlias = int | sympy.Expr
Cond: TypeAlias = Dim  # a bool or a `Condition`; the same functions walk both

P = ParamSpec("P")
R = TypeVar("R")


def memoized(function: Callable[P, R]) -> Callable[P, R]:
    """Cache a pure function of dims. Models repeat a few formulas thousands of times."""
    return cast(Callable[P, R], lru_cache(maxsize=1 << 15, typed=True)(function))


class DimCall(sympy.Function):
    """An integer function, defined by `compute` and written as `operator`. `nodes` has them all."""

    is_integer = True
    operator: ClassVar[str]
    compute: ClassVar[Callable[..., int]]

    @classmethod
    def _imp_(cls, *args: int) -> int:
        """What `sympy.lambdify` calls."""
        return cls.compute(*args)

    @classmethod
    def eval(cls, *args: sympy.Expr) -> sympy.Integer | None:
        if all(arg.is_Integer for arg in args):
            return sympy.Integer(int(cls.compute(*map(int, args))))
        return None


@memoized
def symbol(name: str) -> Symbol:
    return SizeSymbol(name, integer=True, nonnegative=True)


@memoized
def arguments(node: sympy.Expr) -> tuple[Dim, ...]:
    """A node's arguments, with Python integers in place of sympy's."""
    return tuple(int(arg) if arg.is_Integer else arg for arg in node.args)


@memoized
def symbols_in(dim: Dim) -> frozenset[Symbol]:
    if isinstance(dim, int):
        return frozenset()
    if isinstance(dim, Symbol):
        return frozenset([dim])
    return frozenset().union(*map(symbols_in, arguments(dim)))


@memoized
def size(dim: Dim) -> int:
    """How many symbols, numbers and operators the formula has when written out."""
    if isinstance(dim, int):
        return 1
    if dim.is_Pow:
        return size(dim.base) * int(dim.exp)
    args = arguments(dim)
    operator = dim.operator if isinstance(dim, DimCall) else None
    # These are written twice: once to test them, and once to use them.
    tested = args[:-1] if operator == "broadcast" else ()
    if operator in ("//", "%") and not isinstance(args[1], int):
        tested = args[1:]
    return 1 + sum(map(size, args)) + sum(size(arg) - 1 for arg in tested)


@memoized
def _depth(dim: Dim) -> int:
    if isinstance(dim, int):
        return 0
    return isinstance(dim, DimCall) + max(map(_depth, arguments(dim)), default=0)


@memoized
def order_key(dim: Dim) -> tuple[int, str]:
    """A total order that is the same in every process: symbols, then formulas, then numbers."""
    if isinstance(dim, int):
        return 2, str(dim)
    if isinstance(dim, Symbol):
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
