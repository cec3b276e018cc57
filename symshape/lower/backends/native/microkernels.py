"""The microkernels: for each pair of operand dtypes, the C for a tile, and its packer."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symshape.ir.graph import Node
from symshape.ir.ops import data_operands
from symshape.ir.types import Array
from symshape.lower.loops.kernels import Product

PANEL = 16  # columns; the same on every CPU, so that a pickled program runs on any


@dataclass(frozen=True)
class Microkernel:
    """`function`, in the support file `source`, takes the arguments that `ss_multiply` does.

    It has code for each instruction set, and a portable form, which all read one packed layout.
    """

    function: str
    source: str
    pack: Callable[[Array], Array]  # from [matrices, depth, columns] to [matrices, panels, ...]


def _panels(matrices: Array) -> Array:
    """Each panel holds its rows one after another. The last is filled up with zeros."""
    count, depth, columns = matrices.shape
    whole = (
        np.pad(matrices, [(0, 0), (0, 0), (0, spare)]) if (spare := -columns % PANEL) else matrices
    )
    return whole.reshape(count, depth, math.ceil(columns / PANEL), PANEL).swapaxes(1, 2)


# By the dtypes of the left operand, the right one and the accumulator.
MICROKERNELS = {
    ("float32", "float32", "float32"): Microkernel("ss_multiply", "multiply.c", _panels),
}


def microkernel_for(product: Product) -> Microkernel:
    return MICROKERNELS[product.left.dtype, product.right.dtype, product.accumulator]


def has_microkernel(node: Node) -> bool:
    """Whether a contraction is a product of matrices that some microkernel takes."""
    operands = data_operands(node)
    dtypes = tuple(value.dtype for value in (*operands, node.output))
    return node.op == "MatMul" and dtypes in MICROKERNELS and all(len(x.dims) > 1 for x in operands)
