"""Matrix products."""

from __future__ import annotations

from symshape.formats.paddle.op_writer import OpWriter, translates
from symshape.ir.graph import Value


@translates("matmul bmm mv")
def matmul(
    w: OpWriter, x: Value, y: Value, *, transpose_x: bool = False, transpose_y: bool = False
) -> Value:
    def turned(value: Value, transpose: bool) -> Value:
        rank = len(value.dims)
        if not transpose or rank < 2:
            return value
        return w.Transpose(value, perm=[*range(rank - 2), rank - 1, rank - 2])

    return w.MatMul(turned(x, transpose_x), turned(y, transpose_y))


@translates("linear_v2")
def linear(
    w: OpWriter, x: Value, weight: Value, bias: Value, *, transpose_weight: bool = False
) -> Value:
    return w.Add(matmul(w, x, weight, transpose_y=transpose_weight), bias)


@translates("addmm")
def addmm(w: OpWriter, bias: Value, x: Value, y: Value, *, alpha: float, beta: float) -> Value:
    return w.Gemm(x, y, bias, alpha=alpha, beta=beta)


@translates("dot")
def dot(w: OpWriter, x: Value, y: Value) -> Value:
    return w.ReduceSum(w.Mul(x, y), [len(x.dims) - 1], keepdims=0)


@translates("einsum")
def einsum(w: OpWriter, operands: list[Value], *, equation: str) -> Value:
    return w.Einsum(*operands, equation=equation)
