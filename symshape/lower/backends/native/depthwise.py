"""A product in which each column has a left side of its own: a depthwise convolution."""

from __future__ import annotations

from symshape.base.errors import LimitError
from symshape.lower.backends.native.contractions import Matrix, Tiles, in_strips
from symshape.lower.backends.native.microkernels import DEPTHWISE_KERNELS
from symshape.lower.backends.native.routine import NativeBuilder
from symshape.lower.backends.native.runs import channel_runs, list_runs
from symshape.lower.code import tree as c
from symshape.lower.code.tree import Code
from symshape.lower.loops.expressions import Load
from symshape.lower.loops.kernels import Contraction, Product
from symshape.lower.statements.ir import Do
from symshape.symbolic import dims as d

_TILE_ELEMENTS = 4096  # the sums stay in the first-level cache


def is_depthwise(product: Product) -> bool:
    return product.column in product.left.free


def schedule_depthwise(routine: NativeBuilder, kernel: Contraction) -> None:
    _DepthwiseTiles(routine, kernel).schedule()


class _DepthwiseTiles(Tiles):
    """A tile holds whole rows."""

    def __init__(self, routine: NativeBuilder, kernel: Contraction) -> None:
        super().__init__(routine, kernel)
        (product,) = kernel.products
        self.runs, self.most_columns = channel_runs(product), 0
        extents = product.column.extent, product.depth.extent
        widest = max(n if isinstance(n, int) else 64 for n in extents)
        self.most_rows = in_strips(_TILE_ELEMENTS // max(widest, 16))

    def multiply(self, product: Product) -> Matrix:
        if (runs := self.runs) is None:
            raise LimitError("the patches of a depthwise product must be read from memory")
        item, rows, channels = self.item, self.rows, product.column.extent
        function, source = DEPTHWISE_KERNELS[product.left.dtype]
        self.routine.support |= {"tiles.c", source}
        columns = self.columns
        result = self.matrix("tile", product.accumulator, rows, self.most_rows, columns, channels)
        table = list_runs(item, self.head, item.scope, runs, rows, self.most_rows, c.ZERO)
        left = c.aggregate("ss_left", table, runs.taps, columns.length)
        arguments = rows.length, left, *self.weights(product), result.name, result.pitch
        item.scope.body.append(Do(c.call(function, *arguments)))
        return result

    def weights(self, product: Product) -> tuple[Code, Code]:
        """Where they start, and the distance between taps."""
        right, tap, channel = product.right, product.depth, product.column
        in_order = d.add(d.mul(tap, channel.extent), channel)
        if isinstance(right, Load) and right.offset == in_order and not right.guard:
            return self.routine.buffer(right.buffer), self.routine.size(channel.extent)
        taps, channels = self.item.whole(tap), self.item.whole(channel)
        copy = self.matrix("weights", right.dtype, taps, tap.extent, channels, channel.extent)
        self.fill(self.head, copy, taps, channels, right)
        return copy.name, copy.pitch
