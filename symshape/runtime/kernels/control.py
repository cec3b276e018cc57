"""Kernels that run bodies."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from symshape.ir.dtypes import UNKNOWN_DTYPE, numpy_dtype
from symshape.ir.types import Array
from symshape.runtime.kernels.registry import kernel

BodyFunction = Callable[..., tuple[Any, ...]]


@kernel("If")
def if_(
    condition: Array, *, then_branch: BodyFunction, else_branch: BodyFunction
) -> tuple[Any, ...]:
    return then_branch() if condition.item() else else_branch()


@kernel("Fused")
def fused(*, body: BodyFunction, kind: str) -> tuple[Any, ...]:
    return body()


def _stacked(
    rows: Sequence[Sequence[Array]],
    stacked_dtypes: Sequence[str] | None,
    stacked_ranks: Sequence[int] | None,
    stacked_dims: Sequence[int] | None,
) -> Iterator[Array]:
    """Each trip gave one row, and each column is one result."""
    if rows:
        yield from map(np.stack, zip(*rows, strict=True))
        return
    dims = iter(stacked_dims or ())
    for dtype, rank in zip(stacked_dtypes or (), stacked_ranks or (), strict=True):
        shape = (0, *itertools.islice(dims, rank))
        yield np.empty(shape, np.float32 if dtype == UNKNOWN_DTYPE else numpy_dtype(dtype))


def _keep(rows: list[list[Array]], row: Sequence[Array]) -> None:
    """Hold a trip's results that are to be stacked. A view would hold all that it is part of."""
    if row:
        rows.append([y if y.base is None else y.copy() for y in row])


@kernel("Loop")
def loop(
    most: Array | None = None,
    condition: Array | None = None,
    *carried: Any,
    body: BodyFunction,
    **stacked: Any,
) -> tuple[Any, ...]:
    rows: list[list[Array]] = []
    for trip in itertools.count() if most is None else range(most.item()):
        if condition is not None and not condition.item():
            break
        condition, *results = body(np.array(trip, np.int64), np.array(True), *carried)
        carried = tuple(results[: len(carried)])
        _keep(rows, results[len(carried) :])
    return *carried, *_stacked(rows, **stacked)


@kernel("Scan")
def scan(
    *operands: Array,
    body: BodyFunction,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None,
    scan_input_directions: Sequence[int] | None,
    scan_output_axes: Sequence[int] | None,
    scan_output_directions: Sequence[int] | None,
    **stacked: Any,
) -> tuple[Any, ...]:
    zeros = itertools.repeat(0)
    state, scanned = operands[:-num_scan_inputs], operands[-num_scan_inputs:]
    layouts = zip(scanned, scan_input_axes or zeros, scan_input_directions or zeros, strict=False)
    lines = [np.moveaxis(x, axis, 0)[:: -1 if back else 1] for x, axis, back in layouts]
    if len(set(map(len, lines))) > 1:
        raise ValueError("the scanned operands differ in length")
    rows: list[list[Array]] = []
    for trip in range(len(lines[0])):
        results = body(*state, *(line[trip, ...] for line in lines))
        state = results[: len(state)]
        _keep(rows, results[len(state) :])
    columns = _stacked(rows, **stacked)
    layouts = zip(columns, scan_output_axes or zeros, scan_output_directions or zeros, strict=False)
    return *state, *(np.moveaxis(y[:: -1 if back else 1], 0, axis) for y, axis, back in layouts)


@kernel("SequenceMap")
def sequence_map(*operands: Any, body: BodyFunction, results: int) -> tuple[list[Array], ...]:
    columns = (x if isinstance(x, list) else [x] * len(operands[0]) for x in operands)
    rows = [body(*row) for row in zip(*columns, strict=True)]
    return tuple([row[index] for row in rows] for index in range(results))
