"""Products of vectors and matrices."""

from __future__ import annotations

from symshape.dsl.arguments import Axes, as_axes, as_int, listed
from symshape.dsl.calls import fail, function, node, require
from symshape.dsl.functions.layout import permute_dims, reshape
from symshape.dsl.functions.reduce import sum
from symshape.dsl.operands import lift, promoted
from symshape.dsl.value import Operand, Value
from symshape.symbolic import dims as d


@function
def matmul(x1: Operand, x2: Operand, /) -> Value:
    """`x1 @ x2`. An inner size of 0 gives zeros."""
    a, b = promoted(x1, x2)
    if a.dtype == "bool":
        return matmul(lift(a, "int64"), b) > 0
    return node("MatMul", a, b)


@function
def vecdot(x: Operand, y: Operand, axis: int = -1) -> Value:
    """`sum(x * y, axis)`. Every axis broadcasts, the summed one too."""
    return sum(lift(x) * y, as_int(axis, "the axis"))


@function
def tensordot(x1: Operand, x2: Operand, /, axes: int | tuple[Axes, Axes] = 2) -> Value:
    """Contract the last `axes` axes of `x1` with the first of `x2`, or two lists of axes."""
    a, b = promoted(x1, x2)
    pair = listed(axes)
    if len(pair) == 1 and (count := as_int(axes, "axes")) >= 0:
        pair = [range(-count, 0), range(count)]
    if len(pair) != 2 or len(listed(pair[0])) != len(listed(pair[1])):
        fail("axes must be a count, or two lists of the same length")
    left, right = as_axes(pair[0], a.ndim), as_axes(pair[1], b.ndim)
    for sizes in ((a._shape[i], b._shape[j]) for i, j in zip(left, right, strict=True)):
        require(d.eq(*sizes), "the contracted sizes must be equal", *sizes)
    a = permute_dims(a, [i for i in range(a.ndim) if i not in left] + left)
    b = permute_dims(b, right + [i for i in range(b.ndim) if i not in right])
    rows, columns = a._shape[: a.ndim - len(left)], b._shape[len(right) :]
    inner = d.prod(b._shape[: len(right)])
    product = reshape(a, (d.prod(rows), inner)) @ reshape(b, (inner, d.prod(columns)))
    return reshape(product, (*rows, *columns))


@function
def einsum(equation: str, /, *operands: Operand) -> Value:
    """A sum of products in Einstein's notation, such as `"bij,bjk->bik"`."""
    if not operands:
        fail("it needs at least one operand")
    return node("Einsum", *promoted(*operands), equation=equation)
