"""Functions that NumPy lacks."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from symshape.ir.types import Array

_ERF_GRID = 256  # table points for each unit of x
_ERF_END = 6  # erf is 1 from here on, in float64


@cache
def _erf_series() -> Array:
    """Taylor coefficients of erf at each table point, from the Hermite recurrence."""
    x = np.arange(_ERF_END * _ERF_GRID + 1) / _ERF_GRID
    rows = [np.array([math.erf(point) for point in x])]
    before, derivative = np.zeros_like(x), 2 / math.sqrt(math.pi) * np.exp(-x * x)
    for order in range(1, 7):
        rows.append(derivative / math.factorial(order))
        before, derivative = derivative, -2 * x * derivative - 2 * (order - 1) * before
    return np.array(rows)


def erf(x: Array) -> Array:
    precise = x.dtype == np.float64
    series = _erf_series() if precise else _erf_series()[:4].astype(np.float32)
    distance = np.minimum(np.abs(x, dtype=series.dtype), _ERF_END)
    nearest = np.rint(np.fmin(distance, _ERF_END) * _ERF_GRID)
    index, offset = nearest.astype(np.intp), distance - nearest / _ERF_GRID
    total = series[-1].take(index)
    for row in series[-2::-1]:
        total = total * offset + row.take(index)
    return np.asarray(np.copysign(total, x), x.dtype)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))
