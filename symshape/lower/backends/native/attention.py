"""Attention: a product, work on whole rows of it, and a second product, a few rows at a time."""

from __future__ import annotations

from typing import NamedTuple

from symshape.lower.backends.native.loops import ItemScope, Span
from symshape.lower.backends.native.microkernels import PANEL, microkernel_for
from symshape.lower.backends.native.reductions import Item
from symshape.lower.backends.native.routine import THREAD, NativeBuilder
from symshape.lower.backends.native.runs import list_rows, list_runs, runs_of
from symshape.lower.code import tree as c
from symshape.lower.code.tree import Code, Name
from symshape.lower.loops.expressions import Expr, Load, PackedMatrix
from symshape.lower.loops.indices import Variable, locals_in
from symshape.lower.loops.kernels import Contraction, Product
from symshape.lower.statements import cost_model
from symshape.lower.statements.ir import Assign, Block, Do, For, If, Let, Parallel
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim
from symshape.symbolic.dims.polynomial import from_terms, terms

# A tile, with the operands that it copies, stays in the second-level cache.
_ROWS, _COLUMNS, _COPIED_DEPTH = 144, 192, 256
_WHOLE_ROWS = 48
_TILES, _BATCH, _DOWN, _ACROSS = map(Name, ("tiles", "batch", "down", "across"))
_TOP, _BOTTOM, _LEFT, _RIGHT = map(Name, ("top", "bottom", "left", "right"))
_NEAR, _FAR = Name("near"), Name("far")


class Matrix(NamedTuple):
    """Scratch memory that holds part of an operand or of a result."""

    name: Name
    pitch: Code
    rows: Span
    columns: Span

    def at(self, row: Code, column: Code) -> Code:
        return self.name[(row - self.rows.first) * self.pitch + (column - self.columns.first)]


def _pitch(columns: Dim) -> Dim:
    """Whole panels, and an odd number of them, so that rows do not compete for a cache set."""
    return d.add(d.mul(d.floordiv(d.ceildiv(columns, PANEL), 2), 2 * PANEL), PANEL)


def _split(load: Expr, depth: Variable) -> tuple[Dim, Dim] | None:
    """An offset as a part without the depth and a part with nothing else, if it is such a sum."""
    if not isinstance(load, Load) or load.guard or load.lookups:
        return None
    deep = {m: k for m, k in terms(load.offset).items() if any(depth in locals_in(a) for a in m)}
    along = from_terms(deep)
    return (d.sub(load.offset, along), along) if locals_in(along) <= {depth} else None


def _prefers(expr: Expr, variable: Variable, other: Variable) -> bool:
    """Whether vectorising along `variable` repays a transposition."""
    along, otherwise = (cost_model.cost_as_innermost(expr, lane) for lane in (variable, other))
    return 1.4 * along < otherwise


def _work(kernel: Contraction) -> Dim:
    batch, row = kernel.batch, kernel.row
    work = cost_model.work([kernel.store], (batch, row, kernel.products[-1].column))
    for product in kernel.products:
        # Reading the right side once costs about as much as four more rows.
        each_row = d.prod(counter.extent for counter in (batch, product.column, product.depth))
        work = d.add(work, d.floordiv(d.mul(d.add(row.extent, 4), each_row), 2))
    return work


def schedule_attention(routine: NativeBuilder, kernel: Contraction) -> None:
    _Tiles(routine, kernel).schedule()


class _Tiles:
    def __init__(self, routine: NativeBuilder, kernel: Contraction) -> None:
        self.routine, self.kernel = routine, kernel
        # A second product needs whole rows of the first.
        self.chained = len(kernel.products) > 1
        self.most_rows = _WHOLE_ROWS if self.chained else _ROWS
        self.item = Item(routine, [kernel.products[-1].left])
        self.item.scope.counters[kernel.batch] = _BATCH
        self.rows = Span(kernel.row, _TOP, _BOTTOM)
        self.head = ItemScope(None)  # what is done once, before any tile

    def schedule(self) -> None:
        kernel, scope = self.kernel, self.item.scope
        loops = kernel.batch, kernel.row, kernel.products[-1].column
        batches, rows, columns = (self.routine.size(counter.extent) for counter in loops)
        most_columns = 0 if self.chained else _COLUMNS
        tiling = c.call("ss_tile", THREAD, batches, rows, columns, self.most_rows, most_columns)
        self.head.body.append(Let(_TILES, c.Declared("ss_tiling"), tiling))
        edges = [(_TOP, _BOTTOM, _DOWN, _TILES.dot("rows"), rows)]
        if not self.chained:
            edges.append((_LEFT, _RIGHT, _ACROSS, _TILES.dot("columns"), columns))
        for first, end, position, length, whole in edges:
            scope.body.append(Let(first, "int64", position * length))
            scope.body.append(Let(end, "int64", c.call("ss_min", first + length, whole)))
        result = None
        for number, product in enumerate(kernel.products):
            result = self.multiply(product, result)
            self.item.products[number] = result.at
        assert result is not None
        self.finish(result)
        counts = batches, _TILES.dot("row_tiles"), _TILES.dot("column_tiles")
        tiles = Parallel(tuple(zip((_BATCH, _DOWN, _ACROSS), counts, strict=True)), (*scope.body,))
        self.routine.add_stage([*self.head.body, tiles], _work(kernel))

    def matrix(
        self, stem: str, dtype: str, rows: Span, height: Dim, columns: Span, width: Dim
    ) -> Matrix:
        name = self.routine.scratch(stem, dtype, d.mul(height, _pitch(width)))
        return Matrix(name, self.routine.size(_pitch(width)), rows, columns)

    def width(self, column: Variable) -> Dim:
        if self.chained or d.le(column.extent, _COLUMNS) is True:
            return column.extent
        return _COLUMNS

    def multiply(self, product: Product, previous: Matrix | None) -> Matrix:
        item, width, microkernel = self.item, self.width(product.column), microkernel_for(product)
        self.routine.support |= {"tiles.c", microkernel.source}
        columns = (
            item.whole(product.column) if self.chained else Span(product.column, _LEFT, _RIGHT)
        )
        result = self.matrix("tile", product.accumulator, self.rows, self.most_rows, columns, width)
        in_place = isinstance(product.right, PackedMatrix) and _split(product.left, product.depth)
        chunked = not in_place and not self.chained
        whole, scope = item.whole(product.depth), ItemScope(item.scope)
        depth = Span(product.depth, _NEAR, _FAR) if chunked else whole
        most_depth = _COPIED_DEPTH if chunked else product.depth.extent
        if chunked:
            scope.body.append(
                Let(_FAR, "int64", c.call("ss_min", _NEAR + _COPIED_DEPTH, whole.end))
            )
        a = c.aggregate("ss_left", *self.left(product, scope, depth, most_depth, previous))
        b = c.aggregate("ss_right", *self.right(product, scope, depth, most_depth, columns))
        sizes = (span.length for span in (self.rows, columns))
        adds = _NEAR > 0 if chunked else 0
        scope.body.append(
            Do(c.call(microkernel.function, *sizes, a, b, result.name, result.pitch, adds))
        )
        if chunked:  # a depth of 0 still takes one trip, to write zeros
            end = c.call("ss_max", whole.end, 1)
            item.scope.body.append(For(_NEAR, c.ZERO, end, (*scope.body,), c.Number(_COPIED_DEPTH)))
        else:
            item.scope.body.append(Block(tuple(scope.body)))
        return result

    def left(
        self, product: Product, scope: ItemScope, depth: Span, most: Dim, previous: Matrix | None
    ) -> tuple[Code, int, Code]:
        """The fields of an `ss_left`."""
        item, left, rows = self.item, product.left, self.most_rows
        if (runs := runs_of(product)) and runs.taps == 1:
            table = list_runs(item, self.head, scope, runs, self.rows, rows, depth.first)
            return table, 1, depth.length
        # Each element of an earlier product is last read to compute the one that replaces it.
        copy = previous or self.matrix("lefts", left.dtype, self.rows, rows, depth, most)
        self.fill(scope, copy, self.rows, depth, left)
        return list_rows(item, self.head, copy.name, copy.pitch, rows), 1, depth.length

    def right(
        self, product: Product, scope: ItemScope, depth: Span, most: Dim, columns: Span
    ) -> tuple[Code, Code, Code]:
        """The fields of an `ss_right`."""
        right, size = product.right, self.routine.size
        if isinstance(right, PackedMatrix):
            panel = d.mul(product.depth.extent, PANEL)
            matrix = d.prod([right.offset, d.ceildiv(product.column.extent, PANEL), panel])
            data = self.routine.buffer(right.buffer) + self.item.index(matrix, right, scope)
            skipped = columns.first * size(product.depth.extent) + depth.first * PANEL
            return data + skipped, c.Number(PANEL), size(panel)
        inner, width = ItemScope(scope), self.width(product.column)
        copy = self.matrix("rights", right.dtype, depth, most, columns, width)
        inner.body.append(
            Do(c.call("ss_clear_edge", copy.name, copy.pitch, depth.length, columns.length))
        )
        if _prefers(right, product.depth, product.column):
            flipped = self.matrix("flipped", right.dtype, columns, width, depth, most)
            self.fill(inner, flipped, columns, depth, right)
            self.transpose(inner, copy, flipped)
        else:
            self.fill(inner, copy, depth, columns, right)
        if self.chained:  # the tiles of one batch share their right side
            copied = self.routine.fresh("copied")
            self.head.body.append(Let(copied, "int64", c.Number(-1), mutable=True))
            scope.body.append(If(c.unequal(copied, _BATCH), (*inner.body, Assign(copied, _BATCH))))
        else:
            scope.body.append(Block(tuple(inner.body)))
        return copy.name, copy.pitch, c.Number(PANEL)

    def transpose(self, scope: ItemScope, to: Matrix, source: Matrix) -> None:
        shape = source.rows.length, source.columns.length
        scope.body.append(Do(c.call("ss_transpose", *to[:2], *source[:2], *shape)))

    def fill(self, scope: ItemScope, matrix: Matrix, rows: Span, columns: Span, expr: Expr) -> None:
        with self.item.loops(scope, [rows]) as row:
            self.item.prepare([expr], row, [columns.variable])
            with self.item.vector_loop(row, columns) as loop:
                element = self.item.value(expr, loop)
                loop.body.append(Assign(matrix.at(row.counters[rows.variable], loop.name), element))

    def finish(self, result: Matrix) -> None:
        item, store, products = self.item, self.kernel.store, self.kernel.products
        outer, inner = result.rows, result.columns
        if _prefers(store, outer.variable, inner.variable):
            outer, inner = inner, outer
            dtype, height = products[-1].accumulator, self.width(outer.variable)
            flipped = self.matrix("flipped", dtype, outer, height, inner, self.most_rows)
            self.transpose(item.scope, flipped, result)
            item.products[len(products) - 1] = lambda row, column: flipped.at(column, row)
        with item.loops(item.scope, [outer]) as row, item.vector_loop(row, inner) as loop:
            item.store(store, loop)
