"""Matrix products in terms of MatMul."""

from __future__ import annotations

from symshape.ir.graph import Node, Value
from symshape.rewrite.decompositions.registry import composite
from symshape.rewrite.formulas import W, rounds_once


@composite("Gemm")
@rounds_once
def gemm(
    w: W,
    node: Node,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Value | None:
    if not a.dtype.is_float:
        return None
    if transA and (rank := len(a.dims)) > 1:
        a = w.Transpose(a, perm=(*range(rank - 2), rank - 1, rank - 2))
    result = w.MatMul(a, w.Transpose(b) if transB else b)
    result = result if alpha == 1 else w.Mul(result, alpha)
    if c is None or beta == 0:
        return result
    return w.Add(result, c if beta == 1 else w.Mul(c, beta))
