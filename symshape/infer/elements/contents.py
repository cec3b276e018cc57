"""The symbolic elements of small tensors, so that `Shape -> Gather -> Reshape` chains resolve.

An element of `TensorType.contents` is None (unknown), a dim (integer tensors), a condition (bool
tensors), or a `float` or a `Ratio` (float tensors).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symshape.base import limits
from symshape.base.errors import Error
from symshape.ir.types import (
    Array,
    ElementSpan,
    OptionalType,
    SequenceType,
    Shape,
    Tensor,
    TensorType,
    Type,
)
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim

_TRACKED_FLOATS = 16  # scales and bounds; anything longer is a weight


@dataclass(frozen=True)
class Ratio:
    """A float computed from sizes: `top / bottom`, with `bottom` positive.

    It is that exactly, or, if `rounded`, the nearest float; then only its floor and ceiling are
    known. Either holds provided that no numerator on the way was too large for the dtype, which is
    what `proviso` says.
    """

    top: Dim
    bottom: Dim = 1
    rounded: bool = False
    proviso: Cond = True


def is_small(shape: Shape | None) -> bool:
    if shape is None:
        return False
    for dim in shape:
        if not isinstance(dim, int) or dim > limits.TRACKED_ELEMENTS:
            return False
    return bool(math.prod(shape) <= limits.TRACKED_ELEMENTS)


def array(elements: Iterable[Any], shape: Shape | None = None) -> Array:
    result = np.fromiter(elements, object)
    return result if shape is None else result.reshape(shape)


def known(dtype: str, elements: Iterable[Any], shape: Shape | None = None) -> TensorType:
    """The type of a tensor with these elements: a vector, unless `shape` says otherwise."""
    contents = array(elements, shape)
    return TensorType(dtype, contents.shape, contents=contents)


def of_constant(tensor: Tensor) -> TensorType:
    contents = None
    most = _TRACKED_FLOATS if tensor.dtype.is_float else limits.TRACKED_ELEMENTS
    plain = tensor.dtype.is_real
    if plain and tensor.size <= most and is_small(tensor.shape):
        try:
            contents = tensor.array.astype(object)
        except Error:  # its file is absent; analysis goes on without it
            contents = None
    return TensorType(tensor.dtype, tensor.shape, contents=contents, constant=tensor)


def elements_of(x: TensorType) -> Array | None:
    """The contents of a small tensor, with None for each element if none is known."""
    if x.contents is None and is_small(x.shape):
        return np.full(x.dims, None, object)
    return x.contents


def span_of(x: TensorType) -> ElementSpan | None:
    if x.span is not None or x.dtype not in ("int32", "int64"):
        return x.span
    if x.contents is not None:
        values = list(x.contents.flat)
        if not values or any(value is None for value in values):
            return None
        return ElementSpan(d.minimum(*values), d.maximum(*values))
    if x.constant is None or not x.constant.size:
        return None
    try:
        return ElementSpan(int(x.constant.array.min()), int(x.constant.array.max()))
    except Error:
        return None


def span_of_steps(rising: bool | None, first: Dim, step: Dim, count: Dim) -> ElementSpan | None:
    last = d.add(first, d.mul(d.sub(count, 1), step))
    return (
        None if rising is None else ElementSpan(first, last) if rising else ElementSpan(last, first)
    )


def moved(
    x: TensorType, shape: Shape, move: Callable[[Array], Any], whole: bool = True
) -> TensorType:
    """The type of `x` rearranged into `shape`; `whole` if no element is left out."""
    if x.contents is not None and is_small(shape):
        return TensorType(x.dtype, shape, contents=np.asarray(move(x.contents), object))
    span = x.span if x.contents is None else span_of(x)
    uniform = span is not None and span.low == span.high
    return TensorType(x.dtype, shape, span=span if whole or uniform else None)


def reshaped(x: TensorType, shape: Shape) -> TensorType:
    return moved(x, shape, lambda contents: contents.reshape(shape))


def map_dims(type_: Type, change: Callable[[Dim], Dim]) -> Type:
    """The type with `change` applied to every formula in it; the same object if none changes."""
    if isinstance(type_, TensorType):
        return type_ if type_.constant is not None else _map_tensor(type_, change)
    if isinstance(type_, OptionalType):
        return replace(type_, element=map_dims(type_.element, change))  # type: ignore[arg-type]
    items = type_.items and tuple(_map_tensor(item, change) for item in type_.items)
    shared = type_.shape and tuple(dim if dim is None else change(dim) for dim in type_.shape)
    length = None if type_.length is None else change(type_.length)
    return SequenceType(type_.dtype, shared, length, items, tuple(map(change, type_.cut)))


def _map_tensor(type_: TensorType, change: Callable[[Dim], Dim]) -> TensorType:
    shape = type_.shape and tuple(map(change, type_.shape))
    span = type_.span and ElementSpan(*map(change, type_.span))
    count, contents = None if type_.count is None else change(type_.count), type_.contents
    if contents is not None:
        before = contents.ravel().tolist()
        after = [_map_element(element, change) for element in before]
        contents = contents if after == before else array(after, contents.shape)
    unchanged = (shape, span, count) == (type_.shape, type_.span, type_.count)
    if unchanged and contents is type_.contents:
        return type_
    return TensorType(type_.dtype, shape, count, contents, span, type_.constant)


def _map_element(element: Any, change: Callable[[Dim], Dim]) -> Any:
    if element is None or isinstance(element, int | float):
        return element
    if isinstance(element, Ratio):
        top, bottom, proviso = map(change, (element.top, element.bottom, element.proviso))
        return None if proviso is False else Ratio(top, bottom, element.rounded, proviso)
    return change(element)
