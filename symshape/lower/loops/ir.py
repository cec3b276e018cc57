"""Expressions and kernels of the loop IR.

An expression is pure and total: a guarded load gives 0 instead of reading, and a bad index is
reported and replaced by 0. So an emitter may compute it in the outermost loop that binds its
variables, which is all the scheduling that a fused softmax or norm needs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from symshape.ir.dims import Dim
from symshape.lower.loops.indices import Local, Lookup, Variable, locals_in

Kind: TypeAlias = Literal[
    "constant", "index", "test", "load", "apply", "check", "reduce", "product", "store"
]


class Buffer(NamedTuple):
    """A kernel's operand or result, contiguous. A `packed` matrix is stored in column panels."""

    number: int
    dtype: str
    written: bool = False
    packed: bool = False
    transposed: bool = False  # before it is packed


@dataclass(frozen=True, eq=False)
class Expr:
    """One scalar. Equal expressions are one object: make them with `expression`.

    kind      detail                 args       dims
    constant  the number
    index                                       the value
    test                                        true if none is negative
    load      the buffer                        the offset, then a guard as for `test`
    apply     an elementwise op      operands
    check                            an index   the axis's size, then a guard
    reduce    Add, Mul, Max or Min   the term   (it runs over `loops`)
    product   which product                     the row and the column
    store     buffer, combining op   the value  the offset

    `lookups` defines the `Lookup` symbols in `dims`. A load from a packed buffer stands for a whole
    matrix, and its offset says which.
    """

    kind: Kind
    dtype: str
    detail: Any
    args: tuple[Expr, ...]
    dims: tuple[Dim, ...]
    loops: tuple[Variable, ...]
    lookups: tuple[tuple[Lookup, Expr], ...]
    free: frozenset[Local] = field(repr=False)  # the variables that it depends on

    @property
    def children(self) -> tuple[Expr, ...]:
        return (*self.args, *(definition for _, definition in self.lookups))


_INTERNED: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()


def expression(
    kind: Kind,
    dtype: str,
    detail: Any = None,
    args: tuple[Expr, ...] = (),
    dims: tuple[Dim, ...] = (),
    loops: tuple[Variable, ...] = (),
    lookups: tuple[tuple[Lookup, Expr], ...] = (),
) -> Expr:
    key = kind, dtype, repr(detail), args, dims, loops, lookups  # repr tells 0.0 from -0.0
    if (found := _INTERNED.get(key)) is None:
        free = {symbol for dim in dims for symbol in locals_in(dim) if isinstance(symbol, Variable)}
        free.update(*(child.free for child in (*args, *(e for _, e in lookups))))
        found = Expr(kind, dtype, detail, args, dims, loops, lookups, frozenset(free - set(loops)))
        _INTERNED[key] = found
    return found


def constant(value: float, dtype: str) -> Expr:
    return expression("constant", dtype, value)


def apply(op: str, dtype: str, *args: Expr) -> Expr:
    return expression("apply", dtype, op, args)


def walk(roots: Iterable[Expr], into: Callable[[Expr], bool] = lambda _: True) -> Iterator[Expr]:
    """Each expression once, before its children. `into` says whose children to visit."""
    seen, pending = set(), list(roots)[::-1]
    while pending:
        if (expr := pending.pop()) not in seen:
            seen.add(expr)
            yield expr
            pending += expr.children[::-1] if into(expr) else ()


class Rewrite:
    """Rebuilds expressions with other indices, and other loops in their reductions."""

    def __init__(
        self,
        change_dim: Callable[[Dim], Dim],
        change_loops: Callable[[tuple[Variable, ...]], tuple[Variable, ...]] = tuple,
    ) -> None:
        self.change_dim, self.change_loops = change_dim, change_loops
        self.done: dict[Expr, Expr] = {}

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self.done:
            self.done[expr] = expression(
                expr.kind,
                expr.dtype,
                expr.detail,
                tuple(map(self, expr.args)),
                tuple(map(self.change_dim, expr.dims)),
                self.change_loops(expr.loops),
                tuple((symbol, self(definition)) for symbol, definition in expr.lookups),
            )
        return self.done[expr]


@dataclass(frozen=True)
class Nest:
    """Stores at every point of some loops, outermost first.

    Points that differ only in the `serial` loops may write one place, so they go in order.
    """

    loops: tuple[Variable, ...]
    stores: tuple[Expr, ...]
    serial: frozenset[Variable] = frozenset()


@dataclass(frozen=True)
class Product:
    """The sum over `depth` of `left * right`, for each `column` of the row at hand."""

    left: Expr
    right: Expr
    depth: Variable
    column: Variable


@dataclass(frozen=True)
class Contraction:
    """Matrix products for each `batch` and `row`, then a store at each column of the last.

    The left side of a second product reads whole rows of the first: that is attention.
    """

    batch: Variable
    row: Variable
    products: tuple[Product, ...]
    store: Expr


Kernel: TypeAlias = Nest | Contraction
