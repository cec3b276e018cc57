"""A product with constant weights that are quantised in blocks, in the loop IR."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from symshape.ir.dtypes import FLOAT32, UINT8, DType
from symshape.ir.graph import Node, Value
from symshape.ir.types import Tensor
from symshape.lower.loops.elements import Elements
from symshape.lower.loops.expressions import Expr, Parameter, ProductElement, apply
from symshape.lower.loops.indices import Index, Variable, unflatten, variable
from symshape.lower.loops.kernels import Product
from symshape.lower.loops.weights import narrowest_float
from symshape.symbolic import dims as d

BLOCK_PRODUCT = "com.microsoft.MatMulNBits"
_INT8_ACCURACY = 4  # the `accuracy_level` that lets the left side be rounded to int8


class Blocks(NamedTuple):
    """A matrix of `depth` by `columns` codes. Down each column, every `size` share a scale."""

    depth: int
    columns: int
    size: int
    bits: int

    @property
    def in_column(self) -> int:
        return -(-self.depth // self.size)

    def bytes_for(self, codes: int) -> int:
        return -(-codes * self.bits // 8)


class PerBlock(NamedTuple):
    """Scales or zero points, and the narrowest dtype that holds them all exactly."""

    buffer: Parameter
    dtype: DType


@dataclass(frozen=True, eq=False)
class BlockMatrix(Expr):
    """Stands for the whole right side of a product."""

    blocks: Blocks
    codes: Parameter
    scales: PerBlock
    zeros: PerBlock | None
    rounds_left: bool

    def __str__(self) -> str:
        zeros = f" less buffer{self.zeros.buffer.number}" if self.zeros else ""
        return (
            f"{self.blocks.bits}-bit buffer{self.codes.number}{zeros} times "
            f"buffer{self.scales.buffer.number} in blocks of {self.blocks.size}"
            f"{', for int8 rows' if self.rounds_left else ''}"
        )


def _blocks(node: Node) -> Blocks:
    return Blocks(*(node.attrs[key] for key in ("K", "N", "block_size", "bits")))


def is_block_product(node: Node) -> bool:
    """Whether it is a MatMulNBits of well-formed constants. NumPy runs the others, or refuses."""
    if node.op != BLOCK_PRODUCT or node.attrs["weight_prepacked"]:
        return False
    blocks, (codes, scales, zeros, order) = _blocks(node), map(node.operand, range(1, 5))
    if order is not None or blocks.size * blocks.bits % 8 or node.output.dtype == "float64":
        return False
    assert codes is not None
    lengths = [
        (codes, blocks.in_column * blocks.bytes_for(blocks.size)),
        (scales, blocks.in_column),
    ]
    if zeros is not None:
        in_bytes = zeros.dtype == "uint8"
        lengths.append(
            (zeros, blocks.bytes_for(blocks.in_column) if in_bytes else blocks.in_column)
        )
    # A constant of one element is written into its kernel, and has no buffer.
    return codes.dtype == "uint8" and all(
        x and x.tensor.constant and x.tensor.size == blocks.columns * length > 1
        for x, length in lengths
    )


def _narrowest(constant: Tensor) -> DType:
    """Scales often come from 16-bit weights, and they may be a fifth of what a product reads."""
    return UINT8 if constant.dtype == UINT8 else narrowest_float(constant)


def _cast(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else apply("Cast", dtype, x)


def block_product(
    e: Elements, node: Node, constants: Mapping[Value, Tensor]
) -> tuple[Variable, Product, Index]:
    """Its row, the product, and the element of the node's result that they give."""
    a, codes, scales, zeros, _, bias = map(node.operand, range(6))
    assert a is not None and codes is not None and scales is not None

    def per_block(value: Value) -> PerBlock:
        return PerBlock(e.parameter(value), _narrowest(constants[value]))

    blocks, rounds = _blocks(node), node.attrs["accuracy_level"] == _INT8_ACCURACY
    row = variable(d.prod(a.dims[:-1]), "row")
    depth, column = variable(blocks.depth, "depth"), variable(blocks.columns, "column 0")
    outer = unflatten(e.facts, row, a.dims[:-1])
    left = _cast(e.at(a, (*outer, depth)), FLOAT32)
    parts = e.parameter(codes), per_block(scales), per_block(zeros) if zeros else None
    result: Expr = ProductElement(FLOAT32, 0, row, column)
    if bias is not None:
        result = apply("Add", FLOAT32, result, _cast(e.at(bias, (column,)), FLOAT32))
    e.given[node.output] = lambda _: _cast(result, node.output.dtype)
    right = BlockMatrix(FLOAT32, blocks, *parts, rounds)
    return row, Product(left, right, depth, column, FLOAT32), (*outer, column)
