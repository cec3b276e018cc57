"""Arithmetic, comparisons and logic."""

from __future__ import annotations

import math
from collections.abc import Callable

from symshape.formats.paddle.op_writer import OpWriter, translates
from symshape.ir.graph import Value

_FLOAT_OPS = "Exp Expm1 Log Log1p Sqrt Reciprocal Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh "
_FLOAT_OPS += "Asinh Acosh Atanh"
_SAME = {
    **{op.lower(): op for op in f"Abs Sign Add Where {_FLOAT_OPS}".split()},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "elementwise_pow": "Pow",
}
_COMPARISONS = {
    "equal": "Equal",
    "less_than": "Less",
    "less_equal": "LessOrEqual",
    "greater_than": "Greater",
    "greater_equal": "GreaterOrEqual",
}
_FORMULAS: dict[str, Callable[[OpWriter, Value], Value]] = {
    "square": lambda w, x: w.Mul(x, x),
    "rsqrt": lambda w, x: w.Reciprocal(w.Sqrt(x)),
    "log2": lambda w, x: w.Div(w.Log(x), math.log(2)),
    "log10": lambda w, x: w.Div(w.Log(x), math.log(10)),
}
_ROUNDINGS: dict[str, Callable[[OpWriter, Value], Value]] = {
    "floor": lambda w, x: w.Floor(x),
    "ceil": lambda w, x: w.Ceil(x),
    "round": lambda w, x: w.Round(x),
    "trunc": lambda w, x: w.Where(w.Less(x, 0), w.Ceil(x), w.Floor(x)),
}


@translates(" ".join(_SAME))
def same(w: OpWriter, *operands: Value) -> Value:
    condition = operands[: w.kind == "where"]
    promoted = (w.cast(x, w.dtype) for x in operands[len(condition) :])
    return w.results(1, _SAME[w.kind], *condition, *promoted)[0]


@translates(" ".join(_FORMULAS))
def formula(w: OpWriter, x: Value) -> Value:
    return _FORMULAS[w.kind](w, w.cast(x, w.dtype))


@translates(" ".join(_ROUNDINGS))
def rounding(w: OpWriter, x: Value, *, decimals: int = 0) -> Value:
    if decimals:
        w.refuse("rounding to decimals")
    return _ROUNDINGS[w.kind](w, x) if x.dtype.is_float else w.cast(x, w.dtype)


@translates("assign share_data conj")
def unchanged(w: OpWriter, x: Value) -> Value:
    return w.refuse("a complex operand") if w.kind == "conj" and x.dtype.kind == "complex" else x


@translates("assign_out")
def assign_out(w: OpWriter, x: Value, _replaced: Value) -> Value:
    return x


@translates("increment")
def increment(w: OpWriter, x: Value, *, value: float) -> Value:
    return w.Add(x, w.number(value, x.dtype))


@translates("cast")
def cast(w: OpWriter, x: Value) -> Value:
    return w.cast(x, w.dtype)


@translates("scale")
def scale(w: OpWriter, x: Value, factor: Value, *, bias: float, bias_after_scale: bool) -> Value:
    def shifted(value: Value) -> Value:
        return w.Add(value, w.number(bias, x.dtype)) if bias else value

    def scaled(value: Value) -> Value:
        return value if w.numbers(factor) == [1] else w.Mul(value, w.as_scalar(factor, x.dtype))

    return shifted(scaled(x)) if bias_after_scale else scaled(shifted(x))


@translates("pow")
def power(w: OpWriter, x: Value, *, y: float) -> Value:
    return w.Mul(x, x) if y == 2 else w.Pow(x, w.number(y, x.dtype))


@translates("add_n")
def add_n(w: OpWriter, parts: list[Value]) -> Value:
    return w.Sum(*parts)


@translates("remainder")
def remainder(w: OpWriter, x: Value, y: Value) -> Value:
    if not x.dtype.is_float:
        return w.Mod(x, y)
    rest = w.Mod(x, y, fmod=1)
    return w.Where(_signs_differ(w, rest, y), w.Add(rest, y), rest)


@translates("floor_divide")
def floor_divide(w: OpWriter, x: Value, y: Value) -> Value:
    if not x.dtype.is_float:
        return w.Div(w.Sub(x, w.Mod(x, y)), y)
    rest = w.Mod(x, y, fmod=1)
    truncated = w.Round(w.Div(w.Sub(x, rest), y))
    floored = w.Where(_signs_differ(w, rest, y), w.Sub(truncated, 1), truncated)
    return w.Where(w.Equal(y, 0), w.Div(x, y), floored)


def _signs_differ(w: OpWriter, x: Value, y: Value) -> Value:
    return w.Less(w.Mul(w.Sign(x), w.Sign(y)), 0)


@translates("atan2")
def atan2(w: OpWriter, y: Value, x: Value) -> Value:
    """As in C, the signs of zeros count, and two infinities make a diagonal."""

    def is_negative(value: Value) -> Value:
        return w.Less(w.Add(value, w.Reciprocal(value)), 0)

    y, x = (value if value.dtype == "float64" else w.cast(value, "float32") for value in (y, x))
    rise, run = w.Abs(y), w.Abs(x)
    angle = w.Atan(w.Where(w.Equal(rise, run), w.Sign(rise), w.Div(rise, run)))
    angle = w.Where(is_negative(x), w.Sub(math.pi, angle), angle)
    return w.cast(w.Where(is_negative(y), w.Neg(angle), angle), w.dtype)


@translates("clip")
def clip(w: OpWriter, x: Value, low: Value, high: Value) -> Value:
    return w.Clip(w.cast(x, w.dtype), w.as_scalar(low, w.dtype), w.as_scalar(high, w.dtype))


@translates("masked_fill")
def masked_fill(w: OpWriter, x: Value, mask: Value, value: Value) -> Value:
    return w.Where(w.cast(mask, "bool"), w.cast(value, x.dtype), x)


@translates(" ".join(_COMPARISONS))
def comparison(w: OpWriter, x: Value, y: Value) -> Value:
    return w.results(1, _COMPARISONS[w.kind], x, y)[0]


@translates("not_equal")
def not_equal(w: OpWriter, x: Value, y: Value) -> Value:
    return w.Not(w.Equal(x, y))


@translates(
    " ".join(f"{a}_{b}" for a in ("logical", "bitwise") for b in ("and", "or", "xor", "not"))
)
def logic(w: OpWriter, *operands: Value) -> Value:
    op = "Bitwise" * (w.dtype != "bool") + w.kind.partition("_")[2].title()
    return w.results(1, op, *(w.cast(x, w.dtype) for x in operands))[0]


@translates("isnan isinf isfinite")
def classify(w: OpWriter, x: Value) -> Value:
    x = x if x.dtype.is_float else w.cast(x, "float32")
    if w.kind == "isfinite":
        return w.Less(w.Abs(x), math.inf)
    return w.IsNaN(x) if w.kind == "isnan" else w.IsInf(x)
