"""Elementwise kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from symshape.base.faults import Fault
from symshape.ir.dtypes import DType, dtype_name, numpy_dtype
from symshape.ir.types import Array
from symshape.runtime.kernels.registry import kernel, rounds_once, widened
from symshape.runtime.kernels.rounding import narrowed
from symshape.runtime.kernels.special import erf, sigmoid

_FORMULAS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Round": np.rint,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tanh": np.tanh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Erf": erf,
    "IsNaN": np.isnan,
    "Not": np.logical_not,
    "BitwiseNot": np.invert,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Where": np.where,
    "Min": lambda *xs: reduce(np.minimum, xs),
    "Max": lambda *xs: reduce(np.maximum, xs),
    "Relu": lambda x: np.maximum(x, 0),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "ThresholdedRelu": lambda x, alpha: np.where(x > alpha, x, 0),
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
    "BitCast": lambda x, to: np.asarray(x).view(numpy_dtype(to)),
    "BitShift": lambda a, b, direction: a << b if direction == "LEFT" else a >> b,
}
_COMPOUND_FORMULAS: dict[str, Callable[..., Any]] = {
    "Sigmoid": sigmoid,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "Celu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
    "Elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "Selu": lambda x, alpha, gamma: gamma * np.where(x > 0, x, alpha * np.expm1(x)),
    "Swish": lambda x, alpha: x * sigmoid(alpha * x),
    "SwiGLU": lambda a, b, alpha: a * sigmoid(alpha * a) * b,
    "Sum": lambda *xs: reduce(np.add, xs),
    "Mean": lambda *xs: reduce(np.add, xs) / len(xs),
}
for _op, _formula in _FORMULAS.items():
    kernel(_op)(_formula)
for _op, _formula in _COMPOUND_FORMULAS.items():
    kernel(_op)(rounds_once(_formula))


@kernel("Gelu")
def gelu(x: Array, *, approximate: str) -> Array:
    wide = widened(x)
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
    else:
        gate = erf(wide * math.sqrt(0.5))
    return np.asarray(0.5 * wide * (1 + gate), x.dtype)


@kernel("LeakyRelu")
@rounds_once
def leaky_relu(x: Array, *, alpha: float) -> Any:
    # `where` takes several times as long.
    return np.maximum(x, alpha * x) if 0 < alpha <= 1 else np.where(x < 0, alpha * x, x)


@kernel("GeGLU")
def geglu(a: Array, b: Array, *, approximate: str) -> Array:
    return np.asarray(gelu(widened(a), approximate=approximate) * b, b.dtype)


@kernel("Shrink")
@rounds_once
def shrink(x: Array, *, bias: float, lambd: float) -> Array:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)).astype(x.dtype)


@kernel("IsInf")
def is_inf(x: Array, *, detect_negative: int, detect_positive: int) -> Any:
    return (x == -np.inf) & bool(detect_negative) | (x == np.inf) & bool(detect_positive)


@kernel("Cast")
def cast(x: Array, *, to: str, saturate: int = 1, round_mode: str = "up") -> Array:
    dtype = DType(to)
    if dtype_name(x.dtype).is_extension and x.dtype != dtype.storage:
        x = widened(x)
    if to == "string":
        return np.asarray(x).astype(str).astype(object)
    if x.dtype == object:
        x = x.astype(str).astype(dtype.compute if dtype.is_integer else np.float64)
    if dtype.is_extension:
        return narrowed(x, to, saturate, round_mode)
    return x.astype(dtype.storage, copy=False)


@kernel("CastLike")
def cast_like(x: Array, like: Array, **attrs: Any) -> Array:
    return cast(x, to=dtype_name(like.dtype), **attrs)


def _check_divisor(a: Array, b: Array) -> None:
    if a.size and not np.all(b):
        raise Fault.DIVISION_BY_ZERO.error()


@kernel("Div")
def divide(a: Array, b: Array) -> Any:
    if a.dtype.kind not in "iu":
        return a / b
    _check_divisor(a, b)
    return (a - np.fmod(a, b)) // b  # towards zero


@kernel("Mod")
def modulo(a: Array, b: Array, *, fmod: int) -> Any:
    if a.dtype.kind in "iu":
        _check_divisor(a, b)
    return np.fmod(a, b) if fmod else np.mod(a, b)


@kernel("Pow")
def power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        if exponent.shape == () and exponent == 2:
            return base * base
        if exponent.shape == () and exponent == 3:
            return np.asarray(np.square(widened(base)) * base, base.dtype)
        return np.asarray(np.power(widened(base), exponent.astype(widened(base).dtype)), base.dtype)
    if exponent.dtype.kind == "f" or np.any(exponent < 0):
        exponent = exponent.astype(np.float64)
    return np.asarray(np.power(base, exponent)).astype(base.dtype)


@kernel("Clip")
def clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else np.maximum(x, low.reshape(()))
    return x if high is None else np.minimum(x, high.reshape(()))


@kernel("Swiglu")
@rounds_once
def swiglu(x: Array, y: Array | None = None) -> Array:
    if y is None:
        x, y = np.split(x, 2, axis=-1)
    if not x.size or not y.size:
        return np.empty_like(y if x.size else x)
    if x.shape != y.shape:
        raise ValueError(f"the shapes {x.shape} and {y.shape} differ")
    return np.asarray(x * sigmoid(x) * y)
