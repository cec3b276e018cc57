"""A product's left operand where it lies: each row is a few runs of neighbouring elements.

A plain matrix has one run in a row. A convolution has one for each tap, and a tap outside the image
reads a run of the padding value.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from symshape.lower.backends.native.loops import ItemScope, Span
from symshape.lower.backends.native.reductions import Item
from symshape.lower.code import tree as c
from symshape.lower.code.tree import Code
from symshape.lower.loops import indices
from symshape.lower.loops.expressions import Apply, Constant, Expr, Holds, Load, Rewrite, walk
from symshape.lower.loops.indices import Variable, locals_in, stride, variable
from symshape.lower.loops.kernels import Product
from symshape.lower.statements.ir import Assign
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import atoms
from symshape.symbolic.facts import Facts

ADDRESS = "uint64"  # a table of addresses is scratch memory of this dtype
_MOST_TAPS = 512

Root = TypeVar("Root", bound=Expr)


class Runs(NamedTuple):
    """For each row and `tap`, `length` elements from `start` on, or else as many of `padding`."""

    start: Load
    padding: Expr
    tap: Variable
    length: Dim

    @property
    def taps(self) -> int:
        assert isinstance(self.tap.extent, int)
        return self.tap.extent


def runs_of(product: Product) -> Runs | None:
    """The longest runs that the left operand is made of, if it is only read and padded."""
    left, depth = product.left, product.depth
    load, padding = _without_padding(left)
    if not isinstance(load, Load) or load.lookups or padding.free:
        return None
    for length in [depth.extent, *divisors(load, depth)]:
        taps = 1 if length == depth.extent else d.divide_exactly(depth.extent, length)
        if not isinstance(taps, int) or not 0 < taps <= _MOST_TAPS:
            continue
        tap, within = variable(taps, "tap"), variable(length, "within")
        split = substituted(load, depth, d.add(d.mul(tap, length) if taps > 1 else 0, within))
        whole = all(within not in locals_in(test) for test in split.guard)
        if whole and (length == 1 or stride(split.offset, within) == 1):
            return Runs(substituted(split, within, 0), padding, tap, length)
    return None


def _without_padding(left: Expr) -> tuple[Expr, Expr]:
    match left:
        case Apply(op="Where", operands=(Holds() as test, Load() as load, padding)):
            if test.guard == load.guard:
                return load, padding
    return left, Constant(left.dtype, 0)


def divisors(root: Expr, counter: Variable) -> list[Dim]:
    """What an expression's indices divide a counter by. Numbers come last, the largest first."""
    found = {
        arguments(atom)[1]: None
        for expr in walk([root])
        for dim in expr.dims
        for atom in atoms(dim)
        if isinstance(atom, nodes.FloorDiv) and arguments(atom)[0] == counter
    }
    return sorted(found, key=lambda size: -size if isinstance(size, int) else -(2**63))


def substituted(root: Root, counter: Variable, value: Dim) -> Root:
    facts = Facts()
    return root.rewritten(Rewrite(lambda dim: indices.replace(facts, dim, {counter: value})))


@contextmanager
def lines(
    item: Item, scope: ItemScope, span: Span, root: Root
) -> Iterator[tuple[ItemScope, Span, Code, Root]]:
    """Cut a loop into parts within which an expression's indices need no division.

    Gives the scope of a part, its span, where in the whole loop its 0 lies, and the expression in
    the new variables.
    """
    counter, found = span.variable, divisors(root, span.variable)
    length = next((n for n in found if all(d.divide_exactly(m, n) for m in found)), None)
    count = None if length is None else d.divide_exactly(counter.extent, length)
    if length is None or count is None:
        yield scope, span, c.ZERO, root
        return
    line, place = variable(count, f"{counter.name}/"), variable(length, f"{counter.name}%")
    size = item.routine.size(length)
    every_line = Span(line, span.first / size, c.call("ss_ceildiv", span.end, size))
    with item.loops(scope, [every_line]) as inner:
        origin = item.let("origin", "int64", inner.counter(line) * size, inner)
        first = item.let("first", "int64", c.call("ss_max", span.first - origin, 0), inner)
        end = item.let("end", "int64", c.call("ss_min", span.end - origin, size), inner)
        split = substituted(root, counter, d.add(d.mul(line, length), place))
        yield inner, Span(place, first, end), origin, split


def address(pointer: Code) -> Code:
    return c.Convert(c.Declared("uintptr_t"), pointer)


def padding_run(item: Item, head: ItemScope, padding: Expr, length: Dim) -> Code:
    """Scratch memory that `head` fills with the padding value."""
    run = item.routine.scratch("padding", padding.dtype, length)
    with item.loops(head, [item.whole(variable(length, "within"))]) as inner:
        (position,) = inner.counters.values()
        inner.body.append(Assign(run[position], item.value(padding, inner)))
    return run


def run_address(item: Item, scope: ItemScope, start: Load, skipped: Code, padding: Code) -> Code:
    inside = item.routine.buffer(start.buffer) + (item.index(start.offset, start, scope) + skipped)
    return address(c.choice(item.holds(start, scope), inside, padding) if start.guard else inside)


def list_runs(
    item: Item, head: ItemScope, scope: ItemScope, runs: Runs, rows: Span, most: int, skipped: Code
) -> Code:
    """The table of an `ss_left`, for at most `most` rows. Each run starts `skipped` elements in."""
    table = item.routine.scratch("runs", ADDRESS, most * runs.taps)
    padding = padding_run(item, head, runs.padding, runs.length) if runs.start.guard else c.ZERO
    with (
        lines(item, scope, rows, runs.start) as (line, pixels, origin, start),
        item.loops(line, [item.whole(runs.tap), pixels]) as inner,
    ):
        row = origin - rows.first + inner.counter(pixels.variable)
        place = table[row * runs.taps + inner.counter(runs.tap)]
        inner.body.append(Assign(place, run_address(item, inner, start, skipped, padding)))
    return table


def list_rows(item: Item, head: ItemScope, matrix: Code, pitch: Code, most: int) -> Code:
    """The table of an `ss_left` for a matrix in scratch memory."""
    table, row = item.routine.scratch("runs", ADDRESS, most), variable(most, "listed")
    with item.loops(head, [item.whole(row)]) as inner:
        at = inner.counter(row)
        inner.body.append(Assign(table[at], address(matrix + at * pitch)))
    return table
