"""Scalar operations and indices as C text, which CUDA C shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from importlib.resources import files

import numpy as np
import sympy

from symshape.ir.dims import Dim, nodes
from symshape.ir.dims.intervals import interval
from symshape.ir.dims.nodes import arguments
from symshape.ir.dims.polynomial import terms
from symshape.ir.types import is_float

# The type that a value has in a register.
C_TYPES = {
    "bool": "uint8_t",
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float16": "float",
    "float32": "float",
    "float64": "double",
}

# For each op: its text for floats, for integers and for bools, or one text for all three.
# `{f}` is "f" for float. The `ss_` functions come from each back end's header.
FORMULAS: dict[str, str | tuple[str | None, str | None, str | None]] = {
    "Identity": "{0}",
    "Cast": "{0}",
    "Add": ("{0} + {1}", "{0} + {1}", "{0} | {1}"),
    "Sub": ("{0} - {1}", "{0} - {1}", None),
    "Mul": "{0} * {1}",
    # A divisor is known to be positive, but a load whose guard fails gives 0.
    "Div": ("{0} / {1}", "{1} ? {0} / {1} : 0", None),
    "Mod": (None, "{1} ? {0} % {1} + ({0} % {1} < 0 ? {1} : 0) : 0", None),
    "Fmod": ("fmod{f}({0}, {1})", "{1} ? {0} % {1} : 0", None),
    "Neg": ("-{0}", "-{0}", None),
    "Abs": ("fabs{f}({0})", "{0} < 0 ? -{0} : {0}", None),
    "Sign": ("{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}", "({0} > 0) - ({0} < 0)", None),
    "Max": ("({0} > {1}) | ({0} != {0}) ? {0} : {1}", "{0} > {1} ? {0} : {1}", "{0} | {1}"),
    "Min": ("({0} < {1}) | ({0} != {0}) ? {0} : {1}", "{0} < {1} ? {0} : {1}", "{0} & {1}"),
    "Where": "{0} ? {1} : {2}",
    "Equal": "{0} == {1}",
    "Less": "{0} < {1}",
    "LessOrEqual": "{0} <= {1}",
    "Greater": "{0} > {1}",
    "GreaterOrEqual": "{0} >= {1}",
    "IsNaN": "{0} != {0}",
    "Not": "!{0}",
    "BitwiseNot": "~{0}",
    **dict.fromkeys(("And", "BitwiseAnd"), "{0} & {1}"),
    **dict.fromkeys(("Or", "BitwiseOr"), "{0} | {1}"),
    **dict.fromkeys(("Xor", "BitwiseXor"), "{0} ^ {1}"),
    "Reciprocal": "1 / {0}",
    "Round": "rint{f}({0})",
    "Pow": ("pow{f}({0}, {1})", None, None),
    "Sigmoid": "1 / (1 + ss_exp{f}(-{0}))",
    "Softplus": "({0} > 0 ? {0} : 0) + log1p{f}(ss_exp{f}(-fabs{f}({0})))",
    **{op: (f"ss_{op.lower()}{{f}}({{0}})", None, None) for op in ("Exp", "Log", "Tanh", "Erf")},
    **{
        op: f"{op.lower()}{{f}}({{0}})"
        for op in "Ceil Floor Sqrt Expm1 Log1p Sin Cos Tan Asin Acos Atan".split()  # noqa: SIM905
        + "Sinh Cosh Asinh Acosh Atanh".split()  # noqa: SIM905
    },
}

# What `index_text` calls, for each header to include.
_INDEX_FUNCTIONS = """\
SS_INLINE int64_t ss_min(int64_t a, int64_t b) { return a < b ? a : b; }
SS_INLINE int64_t ss_max(int64_t a, int64_t b) { return a > b ? a : b; }
SS_INLINE int64_t ss_broadcast(int64_t a, int64_t b) { return a == 1 ? b : a; }
SS_INLINE int64_t ss_floordiv(int64_t a, int64_t b) {
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
SS_INLINE int64_t ss_mod(int64_t a, int64_t b) { return b == 0 ? 0 : a - ss_floordiv(a, b) * b; }
"""


def support_text(package: str, name: str) -> str:
    """A file of an emitter's `support` folder."""
    text = files(package).joinpath("support", name).read_text("utf-8")
    return text.replace("$index_functions", _INDEX_FUNCTIONS)


def formula(op: str, dtype: str) -> str | None:
    """The text of an op on operands of this dtype, if it has one."""
    texts = FORMULAS[op]
    if isinstance(texts, str):
        return texts
    return texts[0 if is_float(dtype) else 2 if dtype == "bool" else 1]


def operation(op: str, source: str, result: str, operands: Sequence[str]) -> str:
    """An op on named operands of dtype `source`, for a variable of dtype `result`."""
    if op == "Cast" and result == "bool":
        return f"{operands[0]} != 0"
    if op == "Cast" and is_float(source) and not is_float(result):
        return _truncated(operands[0], result)
    if op == "Cast" and result == "float16":
        return f"ss_round_to_half({operands[0]})"
    text = formula(op, source)
    assert text is not None, f"{op} has no formula for {source}"
    return text.format(*operands, f="f" if C_TYPES[source] == "float" else "")


def _truncated(x: str, dtype: str) -> str:
    """C leaves a float that is out of range undefined. It gets the least integer, as on x86."""
    bits = 64 if dtype in ("int64", "uint64", "uint32") else 32
    signed = (
        f"({x} > -0x1p{bits - 1}f) & ({x} < 0x1p{bits - 1}f) ? (int{bits}_t){x} : INT{bits}_MIN"
    )
    if dtype == "uint64":
        return f"{x} >= 0x1p63f && {x} < 0x1p64f ? (uint64_t){x} : (uint64_t)({signed})"
    return signed


def literal(value: float, dtype: str) -> str:
    if not is_float(dtype):
        number = int(bool(value) if dtype == "bool" else value)
        if -(1 << 31) < number < 1 << 31:
            return str(number) if number >= 0 else f"({number})"
        return f"(({C_TYPES[dtype]}){number % (1 << 64):#x}ull)"
    with np.errstate(over="ignore"):
        rounded = float(np.asarray(value, dtype))
    if math.isfinite(rounded):
        text = repr(rounded) if dtype == "float64" else f"{np.float32(rounded)!s}f"
    else:
        text = "NAN" if math.isnan(rounded) else "INFINITY" if rounded > 0 else "-INFINITY"
    return f"({text})" if text.startswith("-") else text


def identity(op: str, dtype: str) -> str:
    """What a reduction over nothing gives."""
    if op in ("Add", "Mul"):
        return literal(op == "Mul", dtype)
    if dtype == "bool":
        return literal(op == "Min", dtype)
    low, high = (
        (-math.inf, math.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return literal(low if op == "Max" else high, dtype)


def index_text(dim: Dim, name_of: Callable[[sympy.Expr], str | None]) -> str:
    """A dim or a condition in int64. `name_of` names each symbol, and any atom that it likes."""
    if isinstance(dim, int):
        return literal(max(min(dim, (1 << 63) - 1), -(1 << 63)), "int64")
    text = ""
    for monomial, coefficient in sorted(terms(dim).items(), key=lambda term: term[1] < 0):
        factors = [name_of(atom) or _function_text(atom, name_of) for atom in monomial]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, index_text(abs(coefficient), name_of))
        sign = (" - " if text else "-") if coefficient < 0 else " + " if text else ""
        text += sign + "*".join(factors)
    return text


def _function_text(atom: sympy.Expr, name_of: Callable[[sympy.Expr], str | None]) -> str:
    args = arguments(atom)
    first, *rest = texts = [index_text(arg, name_of) for arg in args]
    if isinstance(atom, nodes.FloorDiv | nodes.Mod):
        floor = isinstance(atom, nodes.FloorDiv)
        if isinstance(args[1], int) and interval(args[0])[0] >= 0:
            return f"(({first}) {'/' if floor else '%'} {rest[0]})"
        return f"ss_{'floordiv' if floor else 'mod'}({first}, {rest[0]})"
    if isinstance(atom, nodes.Select):
        return f"(int64_t)({first} ? {rest[0]} : {rest[1]})"
    if isinstance(atom, nodes.All | nodes.AnyOf):
        return f"({(' && ' if isinstance(atom, nodes.All) else ' || ').join(texts)})"
    if isinstance(atom, nodes.Condition):
        sign = {nodes.IsZero: "==", nodes.NonZero: "!=", nodes.NonNegative: ">="}[type(atom)]
        return f"({first} {sign} 0)"
    for text in rest:
        first = f"ss_{type(atom).__name__.lower()}({first}, {text})"
    return first
