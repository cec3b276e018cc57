"""Activations and gates."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from symshape.ir.graph import Node, Value
from symshape.rewriting.decompositions.registry import composite
from symshape.rewriting.formulas import W, rounds_once
from symshape.symbolic import dims as d


def _if_positive(w: W, x: Value, otherwise: Value) -> Value:
    return w.Where(w.Greater(x, 0), x, otherwise)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "Softsign": lambda w, x: w.Div(x, w.Add(w.Abs(x), 1)),
    "Mish": lambda w, x: w.Mul(x, w.Tanh(w.Softplus(x))),
    "HardSwish": lambda w, x: w.Mul(x, w.HardSigmoid(x, alpha=1 / 6, beta=0.5)),
    "HardSigmoid": lambda w, x, alpha, beta: w.Clip(w.Add(w.Mul(x, alpha), beta), 0, 1),
    "Elu": lambda w, x, alpha: _if_positive(w, x, w.Mul(w.Expm1(w.Min(x, 0)), alpha)),
    "Celu": lambda w, x, alpha: _if_positive(
        w, x, w.Mul(w.Expm1(w.Div(w.Min(x, 0), alpha)), alpha)
    ),
    "Selu": lambda w, x, alpha, gamma: w.Mul(w.Elu(x, alpha=alpha), gamma),
    "Swish": lambda w, x, alpha: w.Mul(x, w.Sigmoid(x if alpha == 1 else w.Mul(x, alpha))),
    "ThresholdedRelu": lambda w, x, alpha: w.Where(w.Greater(x, alpha), x, 0),
    "LeakyRelu": lambda w, x, alpha: w.Where(w.Less(x, 0), w.Mul(x, alpha), x),
    "PRelu": lambda w, x, slope: w.Where(w.Less(x, 0), w.Mul(x, slope), x),
    "SwiGLU": lambda w, a, b, alpha: w.Mul(w.Swish(a, alpha=alpha), b),
    "GeGLU": lambda w, a, b, approximate: w.Mul(w.Gelu(a, approximate=approximate), b),
    "Sum": lambda w, *xs: reduce(w.Add, xs),
}


def _apply(formula: Callable[..., Value], w: W, node: Node, /, *xs: Value, **attrs: Any) -> Value:
    return formula(w, *xs, **attrs)


for _op, _formula in _FORMULAS.items():
    composite(_op)(rounds_once(partial(_apply, _formula)))


@composite("CastLike")
def cast_like(w: W, node: Node, x: Value, like: Value, **attrs: Any) -> Value:
    return x if x.dtype == like.dtype else w.Cast(x, to=like.dtype, **attrs)


@composite("Mean")
@rounds_once
def mean(w: W, node: Node, *xs: Value) -> Value | None:
    return w.Div(w.Sum(*xs), len(xs)) if xs[0].dtype.is_float else None


@composite("Shrink")
@rounds_once
def shrink(w: W, node: Node, x: Value, *, bias: float, lambd: float) -> Value | None:
    if not x.dtype.is_float:
        return None
    above = w.Where(w.Greater(x, lambd), w.Sub(x, bias), 0)
    return w.Where(w.Less(x, -lambd), w.Add(x, bias), above)


@composite("Clip")
def clip(w: W, node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else w.Max(x, w.reshape(low, ()))
    return x if high is None else w.Min(x, w.reshape(high, ()))


@composite("Gelu")
@rounds_once
def gelu(w: W, node: Node, x: Value, *, approximate: str) -> Value:
    if approximate == "tanh":
        cubic = w.Mul(x, w.Add(w.Mul(w.Mul(x, x), 0.044715), 1))
        gate = w.Tanh(w.Mul(cubic, math.sqrt(2 / math.pi)))
    else:
        gate = w.Erf(w.Mul(x, math.sqrt(0.5)))
    return w.Mul(w.Mul(x, 0.5), w.Add(gate, 1))


@composite("Swiglu")
@rounds_once
def swiglu(w: W, node: Node, x: Value, y: Value | None = None) -> Value:
    shape = node.output.dims
    if y is None:
        pairs = w.reshape(x, (*shape[:-1], 2, shape[-1]))
        x, y = (w.reshape(w.slice(pairs, len(shape) - 1, i, i + 1), shape) for i in (0, 1))
    else:  # shapes that are equal only unless empty may not broadcast
        same = d.all_of(map(d.eq, x.dims, y.dims))
        if not w.facts.proves(same):
            x, y = w.Conform(x, shape=shape), w.Conform(y, shape=shape)
    return w.Mul(w.Mul(x, w.Sigmoid(x)), y)
