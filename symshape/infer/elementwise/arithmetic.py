"""Elementwise ops on the symbolic elements of small tensors. None is always a safe answer."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from symshape.infer.context import RuleContext
from symshape.infer.elements.contents import Ratio
from symshape.ir.dtypes import INT64, DType
from symshape.symbolic import dims as d
from symshape.symbolic import magnitudes
from symshape.symbolic.dims import Cond, Dim
from symshape.symbolic.dims.polynomial import terms
from symshape.symbolic.dims.transform import power

_MOST_TWOS = 1 << 40  # as a factor or a divisor, this is far from a float's overflow and underflow

_COMPARISONS = {
    "Equal": (d.eq, operator.eq),
    "Less": (d.lt, operator.lt),
    "LessOrEqual": (d.le, operator.le),
    "Greater": (d.gt, operator.gt),
    "GreaterOrEqual": (d.ge, operator.ge),
}


def _choose(test: Cond, a: Cond, b: Cond) -> Cond:
    return d.any_of([d.all_of([test, a]), d.all_of([d.negate(test), b])])


_LOGIC: dict[str, Callable[..., Cond]] = {
    "And": lambda a, b: d.all_of([a, b]),
    "Or": lambda a, b: d.any_of([a, b]),
    "Not": d.negate,
    "Xor": lambda a, b: _choose(a, d.negate(b), b),
    "Equal": lambda a, b: _choose(a, b, d.negate(b)),
}
_INTEGER: dict[str, Callable[..., Dim]] = {
    "Add": d.add,
    "Sub": d.sub,
    "Mul": d.mul,
    "Neg": d.neg,
    "Min": d.minimum,
    "Max": d.maximum,
    "Sum": lambda *parts: d.total(parts),
    "Abs": lambda a: d.maximum(a, d.neg(a)),
    "Relu": lambda a: d.maximum(a, 0),
    "Sign": lambda a: d.maximum(d.minimum(a, 1), -1),
}
# IEEE 754 fixes these to the last bit, so NumPy's answer is every runtime's.
_EXACT_FLOAT: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Max": lambda *parts: reduce(np.maximum, parts),
}
OPS = frozenset([*_COMPARISONS, *_LOGIC, *_INTEGER, *_EXACT_FLOAT, "Mod", "Pow", "Where", "Cast"])


def apply(
    context: RuleContext, op: str, dtype: DType, elements: Sequence[Any], attrs: Mapping[str, Any]
) -> Any:
    """One element of the result. `dtype` is that of the operands (for Where, of the branches)."""
    if op == "Where":
        return _where(dtype, *elements)
    if not dtype.is_builtin or any(element is None for element in elements):
        return None
    if op == "Cast":
        return cast(context, elements[0], dtype, attrs["to"])
    if dtype == "bool":
        return _LOGIC[op](*elements) if op in _LOGIC else None
    if dtype.is_float:
        return _float(context, op, dtype, elements)
    if op in _COMPARISONS:
        return _COMPARISONS[op][0](*elements)
    result = _integer(context, op, elements, attrs)
    return None if result is None else fitted(context, result, dtype)


def _where(dtype: DType, test: Cond | None, a: Any, b: Any) -> Any:
    if isinstance(test, int):
        return a if test else b
    if test is None or a is None or b is None or dtype.is_float:
        return a if a == b else None
    return _choose(test, a, b) if dtype == "bool" else d.select(test, a, b)


def _integer(
    context: RuleContext, op: str, elements: Sequence[Any], attrs: Mapping[str, Any]
) -> Dim | None:
    if op in _INTEGER:
        return _INTEGER[op](*elements)
    if op == "Pow":
        base, exponent = elements
        whole = isinstance(exponent, int | float) and exponent in range(9)
        return power(base, int(exponent)) if whole else None
    if op not in ("Div", "Mod") or elements[1] == 0:
        return None
    a, b = elements
    context.require(d.ne(b, 0), "an integer divisor must not be 0", b)
    if op == "Mod" and not attrs["fmod"]:
        return d.mod(a, b)
    a_sign, b_sign = d.ge(a, 0), d.ge(b, 0)
    if context.facts.proves(d.le(a, 0)):
        a_sign = False

    def truncated(top: Dim, bottom: Dim) -> Dim:
        return d.floordiv(top, bottom) if op == "Div" else d.mod(top, bottom)

    def by_positive(bottom: Dim) -> Dim:
        return d.select(a_sign, truncated(a, bottom), d.neg(truncated(d.neg(a), bottom)))

    if (quotient := d.divide_exactly(a, b)) is not None:
        return quotient if op == "Div" else 0
    return d.select(b_sign, by_positive(b), d.mul(-1 if op == "Div" else 1, by_positive(d.neg(b))))


def fitted(
    context: RuleContext, value: Dim, dtype: DType, up_to: int = magnitudes.ORDINARY
) -> Dim | None:
    """`value` as an element of an integer dtype, or None if it may wrap around at sizes `up_to`."""
    least, most = dtype.bounds
    if isinstance(value, int):
        return (value - least) % (1 << dtype.bits) + least
    if dtype == "int64":
        low, high = magnitudes.reach(value, magnitudes.POSSIBLE)
        if least <= low and high <= most:
            return value
        up_to = magnitudes.LARGE
    fits = context.bounded(value, least, most, up_to)
    if fits is None or (fits is not True and dtype not in ("int32", "int64")):
        return None
    context.rely_on(fits, f"a size that passes through {dtype} must fit it")
    return value


def cast(context: RuleContext, element: Any, source: DType, target: DType) -> Any:
    if not target.is_real:
        return None
    if source == "bool" and target != "bool":
        element, source = d.select(element, 1, 0), INT64
    if source == target:
        return element
    if isinstance(element, Ratio):
        if target.is_float:
            if element.rounded:
                return None
            return ratio_in(context, element.top, element.bottom, target, element)
        context.rely_on_float(element.proviso)
        top, bottom = element.top, element.bottom
        if target == "bool":
            return d.ne(top, 0)
        down, up = d.floordiv(top, bottom), d.ceildiv(top, bottom)
        return fitted(context, d.select(d.ge(top, 0), down, up), target)
    if target == "bool":
        return element != 0 if isinstance(element, float) else d.ne(element, 0)
    if target.is_float:
        if not isinstance(element, int | float):
            return ratio_in(context, element, 1, target)
        with np.errstate(all="ignore"):
            return float(np.asarray(element, source).astype(target))
    if isinstance(element, float):
        least, most = target.bounds
        return int(element) if least <= element <= most else None
    return fitted(context, element, target) if target.is_integer else None


def ratio_in(
    context: RuleContext, top: Dim, bottom: Dim, dtype: DType, *sources: Ratio
) -> Ratio | None:
    """`top / bottom` as a float, or None if ordinary sizes have too many digits for the dtype."""
    if dtype.is_narrow:  # exact up to 2048 at best, which real sizes pass
        return None
    if isinstance(bottom, int):
        while bottom % 2 == 0 and (half := d.divide_exactly(top, 2)) is not None:
            top, bottom = half, bottom // 2
    if (quotient := d.divide_exactly(top, bottom)) is not None:
        top, bottom = quotient, 1
    if isinstance(bottom, int) and bottom > _MOST_TWOS:
        return None
    exact = isinstance(bottom, int) and bottom & (bottom - 1) == 0
    largest = 1 << (np.finfo(dtype).nmant + 1)
    fits = context.bounded(_digits(top) if exact else top, -largest, largest)
    if fits is None:
        return None
    return Ratio(top, bottom, not exact, d.all_of([fits, *(each.proviso for each in sources)]))


def _digits(dim: Dim) -> Dim:
    """Without its factors of two, which only move a float's exponent."""
    return d.floordiv(dim, math.gcd(_MOST_TWOS, *terms(dim).values()))


def as_ratio(element: float | Ratio) -> Ratio | None:
    """A float as a fraction, unless its digits are so many that products with it will round."""
    if isinstance(element, Ratio):
        return element
    if not math.isfinite(element):
        return None
    fraction = Fraction(element)
    short = fraction.denominator <= 1024 and abs(fraction.numerator) <= 1 << 16
    return Ratio(fraction.numerator, fraction.denominator) if short else None


def _float(context: RuleContext, op: str, dtype: DType, elements: Sequence[Any]) -> Any:
    if op == "Pow":
        base, exponent = elements
        if exponent == 2:
            return _float(context, "Mul", dtype, [base, base])
        root = (
            math.sqrt(base) if exponent == 0.5 and isinstance(base, float) and base >= 0 else None
        )
        return root if root is not None and root.is_integer() else None
    if all(isinstance(element, float) for element in elements):
        if op in _COMPARISONS:
            return _COMPARISONS[op][1](*elements)
        if op not in _EXACT_FLOAT:
            return None
        with np.errstate(all="ignore"):
            return float(_EXACT_FLOAT[op](*(np.asarray(element, dtype) for element in elements)))
    ratios = [ratio for element in elements if (ratio := as_ratio(element))]
    if len(ratios) < len(elements):
        return None
    a, b = ratios[0], ratios[-1]
    if op in ("Floor", "Ceil"):
        whole = (d.floordiv if op == "Floor" else d.ceildiv)(a.top, a.bottom)
        return Ratio(whole, proviso=a.proviso)  # rounding to an integer adds no digit
    if op == "Neg":
        return Ratio(d.neg(a.top), a.bottom, a.rounded, a.proviso)
    if any(ratio.rounded for ratio in ratios) or len(ratios) != 2:
        return None
    left, right, bottom = d.mul(a.top, b.bottom), d.mul(b.top, a.bottom), d.mul(a.bottom, b.bottom)
    if op in _COMPARISONS:
        context.rely_on_float(d.all_of([a.proviso, b.proviso]))
        return _COMPARISONS[op][0](left, right)
    if op in ("Add", "Sub", "Min", "Max"):
        return ratio_in(context, _INTEGER[op](left, right), bottom, dtype, a, b)
    if op == "Mul":
        return ratio_in(context, d.mul(a.top, b.top), bottom, dtype, a, b)
    if op == "Div" and context.facts.proves(d.ge(right, 1)):
        return ratio_in(context, left, right, dtype, a, b)
    return None
