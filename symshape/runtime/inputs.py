"""Taking a caller's arrays: names, kinds, dtypes and ranks. Emitted code checks the sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symshape.ir import dims as d
from symshape.ir.errors import Error, ShapeError
from symshape.ir.types import OptionalType, SequenceType, Type, dtype_name


class Input(NamedTuple):
    name: str
    type: Type

    def accept(self, value: Any) -> Any:
        return _accept(self.name, self.type, value)

    def mismatch(self, shape: Sequence[int], sizes: Mapping[d.Symbol, int]) -> ShapeError:
        declared = getattr(self.type, "shape", None) or ()
        symbols = sorted({s for dim in declared for s in d.symbols_in(dim) if s in sizes}, key=str)
        text = f"the input {self.name!r} must be {self.type}, but has shape {list(shape)}"
        where = ", ".join(f"{d.show(symbol)} = {sizes[symbol]}" for symbol in symbols)
        return ShapeError(f"{text}, where {where}" if where else text)


def in_order(inputs: Sequence[Input], feed: Mapping[str, Any]) -> list[Any]:
    names = [item.name for item in inputs]
    if not isinstance(feed, Mapping):
        raise Error(f"the inputs must be a mapping from the names {names} to arrays")
    for name in feed:
        if name not in names:
            raise Error(f"there is no input {name!r}; the inputs are {names}")
    for name, type_ in inputs:
        if name not in feed and not isinstance(type_, OptionalType):
            raise Error(f"the input {name!r} ({type_}) is missing")
    return [feed.get(name) for name in names]


def _accept(name: str, type_: Type, value: Any) -> Any:
    if isinstance(type_, OptionalType):
        return None if value is None else _accept(name, type_.element, value)
    if isinstance(type_, SequenceType):
        if not isinstance(value, list | tuple):
            raise Error(f"the input {name!r} must be a list of arrays")
        return [_tensor(name, type_, item) for item in value]
    return _tensor(name, type_, value)


def _tensor(name: str, type_: Any, value: Any) -> Any:
    array = value if type(value) is np.ndarray else _as_array(name, type_.dtype, value)
    if type_.dtype not in ("?", dtype_name(array.dtype)):
        raise Error(f"the input {name!r} must have dtype {type_.dtype}, not {array.dtype}")
    if type_.shape is not None and array.ndim != len(type_.shape):
        raise ShapeError(f"the input {name!r} must be {type_}, but has shape {list(array.shape)}")
    if type_.dtype == "string":
        return array.astype(object)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _as_array(name: str, dtype: str, value: Any) -> Any:
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return np.from_dlpack(value)
        array = np.asarray(value)
        # Python's numbers have no width of their own, so they take the input's.
        plain = isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic)
        if plain and dtype not in ("?", "string") and np.can_cast(array.dtype, dtype, "same_kind"):
            return np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
        raise Error(f"the input {name!r} is not an array: {error}") from None
    return array
