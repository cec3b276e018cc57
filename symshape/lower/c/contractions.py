"""Matrix products as tiles: fetch the operands, multiply, then finish each element in cache."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.dims.polynomial import from_terms, terms
from symshape.lower.c.expressions import Item
from symshape.lower.c.function import Function
from symshape.lower.c.nests import for_each_item
from symshape.lower.c.scopes import Scope, Span
from symshape.lower.loops import weigh
from symshape.lower.loops.indices import Variable, locals_in
from symshape.lower.loops.ir import Contraction, Expr, Product
from symshape.runtime.native.packing import PANEL

# A tile, with the operands that it copies, stays in the second-level cache.
_ROWS, _COLUMNS, _COPIED_DEPTH = 144, 192, 256
_WHOLE_ROWS = 48


class Matrix(NamedTuple):
    """Scratch memory that holds part of an operand or of a result."""

    name: str
    pitch: str
    rows: Span
    columns: Span

    def at(self, row: str, column: str) -> str:
        down, across = (
            at if span.first == "0" else f"({at} - {span.first})"
            for at, span in ((row, self.rows), (column, self.columns))
        )
        return f"{self.name}[{down}*{self.pitch} + {across}]"


def _length(span: Span) -> str:
    return f"{span.end} - {span.first}".removesuffix(" - 0")


def _pitch(columns: Dim) -> Dim:
    """Whole panels, and an odd number of them, so that rows do not compete for a cache set."""
    return d.add(d.mul(d.floordiv(d.ceildiv(columns, PANEL), 2), 2 * PANEL), PANEL)


def _split(load: Expr, depth: Variable) -> tuple[Dim, Dim] | None:
    """An offset as a part without the depth and a part with nothing else, if it is such a sum."""
    if load.kind != "load" or len(load.dims) > 1 or load.lookups:
        return None
    deep = {m: c for m, c in terms(load.dims[0]).items() if any(depth in locals_in(a) for a in m)}
    along = from_terms(deep)
    return (d.sub(load.dims[0], along), along) if locals_in(along) <= {depth} else None


def _is_packed(expr: Expr) -> bool:
    return expr.kind == "load" and expr.detail.packed


def emit_contraction(function: Function, kernel: Contraction) -> None:
    _Tiles(function, kernel).emit()


class _Tiles:
    def __init__(self, function: Function, kernel: Contraction) -> None:
        self.function, self.kernel = function, kernel
        # A second product needs whole rows of the first.
        self.chained = len(kernel.products) > 1
        self.most_rows = _WHOLE_ROWS if self.chained else _ROWS
        self.item = Item(function, [kernel.products[-1].left])
        self.item.scope.counters[kernel.batch] = "batch"
        self.rows = Span(kernel.row, "top", "bottom")
        self.head = Scope(None)  # what is done once, before any tile

    def emit(self) -> None:
        function, kernel, scope = self.function, self.kernel, self.item.scope
        last, leading = kernel.products[-1], (kernel.batch, kernel.row)
        batches, rows, columns = (function.size(v.extent) for v in (*leading, last.column))
        limits = f"{self.most_rows}, {0 if self.chained else _COLUMNS}"
        self.head.lines.append(
            f"const ss_tiling tiles = ss_tile(t, {batches}, {rows}, {columns}, {limits});"
        )
        scope.lines.append(
            f"const int64_t top = down*tiles.rows, bottom = ss_min(top + tiles.rows, {rows});"
        )
        if not self.chained:
            end = f"ss_min(left + tiles.columns, {columns})"
            scope.lines.append(f"const int64_t left = across*tiles.columns, right = {end};")
        result = None
        for number, product in enumerate(kernel.products):
            result = self.multiply(product, result)
            self.item.products[number] = result.at
            extents = (v.extent for v in (*leading, product.column, product.depth))
            # Reading the right side once costs about as much as four more rows.
            fetching = d.prod([4, kernel.batch.extent, product.column.extent, product.depth.extent])
            function.work = d.add(function.work, d.floordiv(d.add(d.prod(extents), fetching), 2))
        assert result is not None
        self.finish(result)
        function.work = d.add(function.work, weigh.work([kernel.store], (*leading, last.column)))
        counts = {"batch": batches, "down": "tiles.row_tiles", "across": "tiles.column_tiles"}
        function.add_block([*self.head.lines, *for_each_item(counts, scope.lines)])

    def matrix(self, stem: str, rows: Span, height: Dim, columns: Span, width: Dim) -> Matrix:
        name = self.function.scratch(stem, "float", d.mul(height, _pitch(width)))
        pitch = self.function.size(_pitch(width))
        return Matrix(name, pitch if pitch.isalnum() else f"({pitch})", rows, columns)

    def width(self, column: Variable) -> Dim:
        if self.chained or d.le(column.extent, _COLUMNS) is True:
            return column.extent
        return _COLUMNS

    def multiply(self, product: Product, previous: Matrix | None) -> Matrix:
        item, width = self.item, self.width(product.column)
        columns = (
            item.whole(product.column) if self.chained else Span(product.column, "left", "right")
        )
        result = self.matrix("tile", self.rows, self.most_rows, columns, width)
        copies = not _is_packed(product.right) or _split(product.left, product.depth) is None
        chunked = copies and not self.chained
        depth = Span(product.depth, "near", "far") if chunked else item.whole(product.depth)
        most_depth = _COPIED_DEPTH if chunked else product.depth.extent
        scope = Scope(item.scope)
        if chunked:
            end = self.function.size(product.depth.extent)
            scope.lines.append(f"const int64_t far = ss_min(near + {most_depth}, {end});")
        a = self.left(product, scope, depth, most_depth, previous)
        b = self.right(product, scope, depth, most_depth, columns)
        sizes = ", ".join(map(_length, (self.rows, columns, depth)))
        scope.lines.append(
            f"ss_multiply({sizes}, (ss_left){{{a}}}, (ss_right){{{b}}}, {result.name}, "
            f"{result.pitch}, {'near > 0' if chunked else 0});"
        )
        # A depth of 0 still takes one turn, to write zeros.
        turns = (
            chunked and f"for (int64_t near = 0; near == 0 || near < {end}; near += {most_depth})"
        )
        item.scope.add_block(turns or "", scope.lines)
        return result

    def table(self, scope: Scope, span: Span, most: Dim, entry: Callable[[Scope], str]) -> str:
        name = self.function.scratch("offsets", "int64_t", most)
        with self.item.loops(scope, [span]) as inner:
            inner.lines.append(
                f"{name}[{inner.counter(span.variable)} - {span.first}] = {entry(inner)};"
            )
        return name

    def left(
        self, product: Product, scope: Scope, depth: Span, most: Dim, previous: Matrix | None
    ) -> str:
        item, left = self.item, product.left
        if parts := _split(left, product.depth):
            rows = self.table(
                scope, self.rows, self.most_rows, lambda s: item.index(parts[0], left, s)
            )
            if parts[1] == product.depth:
                return f"{self.function.buffer(left.detail)} + {depth.first}, {rows}, 0"
            whole, extent = item.whole(product.depth), product.depth.extent
            depths = self.table(self.head, whole, extent, lambda s: item.index(parts[1], left, s))
            return f"{self.function.buffer(left.detail)}, {rows}, {depths} + {depth.first}"
        # Each element of an earlier product is last read to compute the one that replaces it.
        copy = previous or self.matrix("lefts", self.rows, self.most_rows, depth, most)
        self.fill(scope, copy, self.rows, depth, left)
        row = self.kernel.row
        every_row = Span(row, "0", str(self.most_rows))
        rows = self.table(
            self.head, every_row, self.most_rows, lambda s: f"{s.counter(row)}*{copy.pitch}"
        )
        return f"{copy.name}, {rows}, 0"

    def right(self, product: Product, scope: Scope, depth: Span, most: Dim, columns: Span) -> str:
        right, size = product.right, self.function.size
        if _is_packed(right):
            panel = d.mul(product.depth.extent, PANEL)
            matrix = d.prod([right.dims[0], d.ceildiv(product.column.extent, PANEL), panel])
            skipped = f"{columns.first}*({size(product.depth.extent)}) + {depth.first}*{PANEL}"
            start = f"{self.item.index(matrix, right, scope)} + {skipped}"
            data = f"{self.function.buffer(right.detail)} + {start}"
            return f"{data}, {PANEL}, {size(panel)}"
        inner, width = Scope(scope), self.width(product.column)
        copy = self.matrix("rights", depth, most, columns, width)
        shape = f"{_length(depth)}, {_length(columns)}"
        inner.lines.append(f"ss_clear_edge({copy.name}, {copy.pitch}, {shape});")
        if self.prefers(right, product.depth, product.column):
            flipped = self.matrix("flipped", columns, width, depth, most)
            self.fill(inner, flipped, columns, depth, right)
            self.transpose(inner, copy, flipped)
        else:
            self.fill(inner, copy, depth, columns, right)
        opening = ""
        if self.chained:  # the tiles of one batch share their right side
            self.head.lines.append(f"int64_t {copy.name}_batch = -1;")
            inner.lines.append(f"{copy.name}_batch = batch;")
            opening = f"if ({copy.name}_batch != batch)"
        scope.add_block(opening, inner.lines)
        return f"{copy.name}, {copy.pitch}, {PANEL}"

    def prefers(self, expr: Expr, variable: Variable, other: Variable) -> bool:
        """Whether vectorising along `variable` repays a transposition."""
        return weigh.cost_as_innermost([expr], variable) * 1.4 < weigh.cost_as_innermost(
            [expr], other
        )

    def transpose(self, scope: Scope, to: Matrix, source: Matrix) -> None:
        shape = f"{_length(source.rows)}, {_length(source.columns)}"
        scope.lines.append(
            f"ss_transpose({to.name}, {to.pitch}, {source.name}, {source.pitch}, {shape});"
        )

    def fill(self, scope: Scope, matrix: Matrix, rows: Span, columns: Span, expr: Expr) -> None:
        with self.item.loops(scope, [rows]) as row:
            self.item.prepare([expr], row, [columns.variable])
            with self.item.vector_loop(row, columns) as loop:
                element = self.item.value(expr, loop)
                loop.lines.append(
                    f"{matrix.at(row.counters[rows.variable], loop.name)} = {element};"
                )

    def finish(self, result: Matrix) -> None:
        item, store, last = self.item, self.kernel.store, len(self.kernel.products) - 1
        outer, inner = result.rows, result.columns
        if self.prefers(store, outer.variable, inner.variable):
            outer, inner = inner, outer
            flipped = self.matrix(
                "flipped", outer, self.width(outer.variable), inner, self.most_rows
            )
            self.transpose(item.scope, flipped, result)
            item.products[last] = lambda row, column: flipped.at(column, row)
        with item.loops(item.scope, [outer]) as row, item.vector_loop(row, inner) as loop:
            item.store(store, loop)
