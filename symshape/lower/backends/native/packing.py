"""The pass that gives each constant matrix the layout that its microkernel reads."""

from __future__ import annotations

from dataclasses import dataclass, replace

from symshape.ir.types import Array, Tensor
from symshape.lower.backends.native.microkernels import PANEL, Microkernel, microkernel_for
from symshape.lower.loops.expressions import Load, PackedMatrix
from symshape.lower.loops.indices import stride
from symshape.lower.loops.kernels import Contraction, Kernel, Product
from symshape.symbolic import dims as d


@dataclass(frozen=True)
class MatrixPacking:
    """The constant is read as a stack of matrices, which are `transposed` or not."""

    microkernel: Microkernel
    depth: int
    columns: int
    transposed: bool

    def packed(self, constant: Tensor) -> Tensor:
        """Nothing is read until the elements are wanted."""
        count = constant.size // (self.depth * self.columns)

        def read() -> Array:
            flat = constant.read().reshape(-1)[: count * self.depth * self.columns]
            if self.transposed:
                return self.microkernel.pack(flat.reshape(count, self.columns, self.depth).mT)
            return self.microkernel.pack(flat.reshape(count, self.depth, self.columns))

        return Tensor(constant.dtype, (count, -(-self.columns // PANEL), self.depth, PANEL), read)


def pack_constants(kernel: Kernel) -> Kernel:
    return tuple(
        replace(stage, products=tuple(map(_packed, stage.products)))
        if isinstance(stage, Contraction)
        else stage
        for stage in kernel
    )


def _packed(product: Product) -> Product:
    right, depth, columns = product.right, product.depth.extent, product.column.extent
    if not isinstance(right, Load) or not right.buffer.constant or right.guard or right.lookups:
        return product
    if not (isinstance(depth, int) and isinstance(columns, int) and depth and columns):
        return product
    steps = stride(right.offset, product.depth), stride(right.offset, product.column)
    start = d.substitute(right.offset, {product.depth: 0, product.column: 0})
    which = d.divide_exactly(start, depth * columns)
    if steps not in ((columns, 1), (1, depth)) or which is None:
        return product
    packing = MatrixPacking(microkernel_for(product), depth, columns, steps != (columns, 1))
    matrix = PackedMatrix(right.dtype, right.buffer._replace(packing=packing), which)
    return replace(product, right=matrix)
