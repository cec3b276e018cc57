"""Finding a softmax, and the mask before it, in the weights of attention."""

from __future__ import annotations

from typing import NamedTuple

from symshape.lower.loops.expressions import (
    Apply,
    Constant,
    Expr,
    ProductElement,
    Reduce,
    apply,
    reductions_in,
    walk,
)
from symshape.lower.loops.indices import Variable

_GREATEST_GAIN = 1e4  # of a product on its way to a score, if a bias is still to outweigh it


class Softmax(NamedTuple):
    """Weights that are `exp(scores - shift) * factor`, where only the scores vary along a row.

    `shift` is the scores' `peak` or more, and `factor` may use that and the exponentials' `total`.
    """

    scores: Expr
    peak: Expr
    shift: Expr
    total: Expr
    factor: Expr
    clears_nan: bool  # a row of NaN, which is what a row of -inf gives, becomes zeros


def _operands(expr: Expr, op: str) -> tuple[Expr, ...]:
    return expr.operands if isinstance(expr, Apply) and expr.op == op else ()


def _unrounded(expr: Expr) -> Expr:
    """Weights are never stored, so they need not be rounded to a narrow dtype."""
    rounded = (x for narrow in _operands(expr, "Widen") for x in _operands(narrow, "Narrow"))
    return next((x for x in rounded if x.dtype == expr.dtype), expr)


def _is_at_least(expr: Expr, part: Expr) -> bool:
    return expr is part or any(_is_at_least(x, part) for x in _operands(expr, "Max"))


def softmax_in(weights: Expr, key: Variable) -> Softmax | None:
    dtype, weights = weights.dtype, _unrounded(weights)
    inner = weights
    match _operands(weights, "Where"):
        case test, Constant(value=0), otherwise if _operands(test, "IsNaN") == (otherwise,):
            inner = _unrounded(otherwise)
    match _operands(inner, "Mul"), _operands(inner, "Div"):
        case (terms, factor), _:
            pass
        case _, (terms, divisor):
            factor = apply("Reciprocal", dtype, divisor)
        case _:
            return None
    shifted = next(iter(_operands(terms, "Exp")), terms)
    if shifted is terms or not _operands(shifted, "Sub"):
        return None
    scores, shift = _operands(shifted, "Sub")
    peak, total = Reduce(dtype, "Max", scores, (key,)), Reduce(dtype, "Add", terms, (key,))
    if key in shift.free | factor.free or not _is_at_least(shift, peak):
        return None
    if not {*reductions_in([inner])} <= {peak, total}:
        return None
    is_plain = shift is peak and _operands(factor, "Reciprocal") == (total,)
    found = Softmax(scores, peak, shift, total, factor, clears_nan=inner is not weights)
    return found if is_plain or not found.clears_nan else None


def bias_in(scores: Expr, key: Variable) -> Expr | None:
    """The scores without their product, if that differs from them by a moderate multiple of it.

    It tells which keys a mask hides before any is multiplied.
    """
    if _gain(scores) > _GREATEST_GAIN:
        return None
    bias = _without_product(scores)
    return bias if key in bias.free else None


def _has_product(expr: Expr) -> bool:
    return any(isinstance(part, ProductElement) for part in walk([expr]))


def _gain(expr: Expr) -> float:
    """How many times as fast as the product an expression can change; infinite if unknown."""
    if not _has_product(expr) or isinstance(expr, ProductElement):
        return _has_product(expr)
    match expr:
        case Apply(op="Add" | "Sub" | "Max" | "Min" | "Tanh", operands=operands):
            return sum(map(_gain, operands))
        case Apply(op="Where", operands=(test, *choices)) if not _has_product(test):
            return max(map(_gain, choices))
        case Apply(op="Mul", operands=(x, Constant(value=by)) | (Constant(value=by), x)) if by:
            return _gain(x) * abs(by)
        case Apply(op="Div", operands=(x, Constant(value=by))) if abs(by) < float("inf") and by:
            return _gain(x) / abs(by)
    return float("inf")


def _without_product(expr: Expr) -> Expr:
    if isinstance(expr, ProductElement):
        return Constant(expr.dtype, 0.0)
    if not isinstance(expr, Apply):
        return expr
    return apply(expr.op, expr.dtype, *map(_without_product, expr.operands))
