"""The least and the greatest element after an elementwise op. Both must occur in the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from symshape.infer.context import RuleContext
from symshape.infer.elements import contents
from symshape.infer.elementwise import arithmetic
from symshape.ir.dtypes import DType
from symshape.ir.types import ElementSpan, TensorType
from symshape.symbolic import dims as d
from symshape.symbolic import magnitudes
from symshape.symbolic.dims import Dim

_RISING: dict[str, Callable[[Dim, Dim], Dim]] = {"Add": d.add, "Min": d.minimum, "Max": d.maximum}
_OPS = (*_RISING, "Sub", "Mul", "Div", "Neg", "Cast")


def span_after(
    context: RuleContext, op: str, operands: Sequence[TensorType], dtype: DType
) -> ElementSpan | None:
    if op not in _OPS or dtype not in ("int32", "int64") or len(operands) > 2:
        return None
    if all(x.span is None for x in operands):
        return None
    a, b = contents.span_of(operands[0]), contents.span_of(operands[-1])
    if a is None or b is None:
        return None
    span: ElementSpan | None
    if len(operands) == 1:
        span = ElementSpan(d.neg(a.high), d.neg(a.low)) if op == "Neg" else a
    elif a.low == a.high or b.low == b.high or _every_pair_meets(*operands):
        span = _combined(context, op, a, b)
    else:
        return None
    return unless_it_wraps(context, span, dtype)


def unless_it_wraps(
    context: RuleContext, span: ElementSpan | None, dtype: DType
) -> ElementSpan | None:
    """The elements are data and not sizes, so no ordinary run may be refused for their sake."""
    fits = span and all(arithmetic.fitted(context, x, dtype, magnitudes.LARGE) == x for x in span)
    return span if fits else None


def _every_pair_meets(x: TensorType, y: TensorType) -> bool:
    """As the positions of queries and of keys do, which vary along different axes."""
    return all(1 in pair for pair in zip(x.dims[::-1], y.dims[::-1], strict=False))


def _combined(context: RuleContext, op: str, a: ElementSpan, b: ElementSpan) -> ElementSpan | None:
    if op in _RISING:
        return ElementSpan(*map(_RISING[op], a, b))
    if op == "Sub":
        return ElementSpan(d.sub(a.low, b.high), d.sub(a.high, b.low))
    if not context.facts.proves(d.all_of([d.ge(a.low, 0), d.ge(b.low, int(op == "Div"))])):
        return None
    if op == "Mul":
        return ElementSpan(*map(d.mul, a, b))
    return ElementSpan(d.floordiv(a.low, b.high), d.floordiv(a.high, b.low))
