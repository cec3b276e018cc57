"""Fixed sample sizes, on which a false claim shows before the prover spends any work on it.

Samples only ever call a proof off, so neither an unlucky draw nor an overflow makes one wrong.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symshape.symbolic.dims import Cond, Dim, nodes
from symshape.symbolic.dims.expressions import arguments, memoized
from symshape.symbolic.dims.polynomial import terms

_COUNT = 1024
_ALIKE = 512  # more samples, in which most sizes are 1 or equal, as long chains of broadcasts need
EVERY_SAMPLE = (1 << _COUNT + _ALIKE) - 1

# Most samples are tiny, so that sizes are often 0, 1 or equal. The rest suit images and tables.
_TINY = np.array([0, 1, 1, 2, 2, 2, 3])
_USUAL = np.array([1, 2, 4, 5, 6, 7, 8, 12, 16, 31, 32, 64, 65, 96, 128, 256, 448, 1024, 5000])

_FUNCTIONS: dict[type, Callable[..., Any]] = {
    nodes.FloorDiv: np.floor_divide,
    nodes.Mod: np.mod,
    nodes.Min: lambda *parts: reduce(np.minimum, parts),
    nodes.Max: lambda *parts: reduce(np.maximum, parts),
    nodes.Broadcast: lambda *parts: reduce(lambda a, b: np.where(a == 1, b, a), parts),
    nodes.Select: np.where,
    nodes.All: lambda *parts: reduce(np.logical_and, parts),
    nodes.AnyOf: lambda *parts: reduce(np.logical_or, parts),
}


def _drawn(name: str) -> NDArray[Any]:
    digest = hashlib.shake_128(ascii(name).encode()).digest(_COUNT + _ALIKE)
    draws, kinds = np.split(np.frombuffer(digest, np.uint8), [_COUNT])
    tiny = np.arange(_COUNT) % 4 > 0
    apart = np.where(tiny, _TINY[draws % len(_TINY)], _USUAL[draws % len(_USUAL)])
    index = np.arange(_ALIKE)
    common, ones = _USUAL[index % len(_USUAL)], index % 8 * 36
    odd = kinds % (8 << index // 128) == 0
    alike = np.where(odd, common + 1, np.where(kinds < ones, 1, common))
    return np.concatenate([apart, alike])


@lru_cache(maxsize=1024)
def _values(dim: Dim) -> NDArray[Any]:
    if isinstance(dim, int):
        return np.array(max(-(1 << 62), min(dim, 1 << 62)))
    if dim.is_Symbol:
        return _drawn(dim.name)
    found: Any
    if isinstance(dim, nodes.Function):
        compute: Any = _FUNCTIONS.get(type(dim), type(dim).compute)
        found = compute(*map(_values, arguments(dim)))
    else:
        found = sum(reduce(np.multiply, map(_values, (c, *m))) for m, c in terms(dim).items())
    return np.asarray(found)


@memoized
def meeting(condition: Cond) -> int:
    """The samples at which a condition holds, one bit for each."""
    if isinstance(condition, int):
        return EVERY_SAMPLE if condition else 0
    with np.errstate(all="ignore"):
        return int.from_bytes(np.packbits(_values(condition)).tobytes())
