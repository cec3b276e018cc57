"""Taking a caller's arrays: names, kinds, dtypes and ranks. Emitted code checks the sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symshape.base.errors import Error, ShapeError
from symshape.ir.dtypes import UNKNOWN_DTYPE, dtype_name
from symshape.ir.types import OptionalType, SequenceType, TensorType, Type
from symshape.symbolic import dims as d

_CUDA_MEMORY = (2, 13)  # DLPack's numbers for a device's own memory, and for managed memory
Adopt: TypeAlias = Callable[[Any], Any] | None  # takes an array that is on a GPU


class OnDeviceError(Error):
    """An input is on a GPU, and the program runs on the host."""


class Input(NamedTuple):
    name: str
    type: Type

    def accept(self, value: Any, adopt: Adopt = None) -> Any:
        return _accept(self.name, self.type, value, adopt)

    def ready_form(self) -> tuple[np.dtype[Any], int] | None:
        """The dtype and rank of an array that `accept` would return as it is."""
        type_ = self.type
        if isinstance(type_, TensorType) and type_.shape is not None:
            return (np.dtype(type_.dtype), type_.rank) if type_.dtype.is_number else None
        return None

    def mismatch(self, shape: Sequence[int], sizes: Mapping[d.Symbol, int]) -> ShapeError:
        declared = getattr(self.type, "shape", None) or ()
        symbols = sorted({s for dim in declared for s in d.symbols_in(dim) if s in sizes}, key=str)
        text = f"the input {self.name!r} must be {self.type}, but has shape {list(shape)}"
        where = ", ".join(f"{d.show(symbol)} = {sizes[symbol]}" for symbol in symbols)
        return ShapeError(f"{text}, where {where}" if where else text)


def in_order(inputs: Sequence[Input], feed: Mapping[str, Any]) -> list[Any]:
    names = [item.name for item in inputs]
    if type(feed) is dict and list(feed) == names:
        return list(feed.values())
    if not isinstance(feed, Mapping):
        raise Error(f"the inputs must be a mapping from the names {names} to arrays")
    for name in feed:
        if name not in names:
            raise Error(f"there is no input {name!r}; the inputs are {names}")
    for name, type_ in inputs:
        if name not in feed and not isinstance(type_, OptionalType):
            raise Error(f"the input {name!r} ({type_}) is missing")
    return [feed.get(name) for name in names]


def call_by_position(
    run: Callable[[Mapping[str, Any]], list[Any]],
    names: Sequence[str],
    arrays: Sequence[Any],
    named: Mapping[str, Any],
) -> Any:
    if len(arrays) > len(names) or named.keys() & names[: len(arrays)]:
        raise Error(f"too many arrays for the inputs {names}")
    results = run(dict(zip(names, arrays, strict=False), **named))
    return results[0] if len(results) == 1 else tuple(results)


def gpu_of(value: Any) -> int | None:
    """The number of the NVIDIA GPU that holds an array, if one does."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return None
    try:
        kind, number = value.__dlpack_device__()
    except ValueError:  # a device that DLPack has no number for
        return None
    return int(number) if kind in _CUDA_MEMORY else None


def _accept(name: str, type_: Type, value: Any, adopt: Adopt) -> Any:
    if isinstance(type_, OptionalType):
        return None if value is None else _accept(name, type_.element, value, adopt)
    if isinstance(type_, SequenceType):
        if not isinstance(value, list | tuple):
            raise Error(f"the input {name!r} must be a list of arrays")
        return [_tensor(name, type_, item, adopt) for item in value]
    return _tensor(name, type_, value, adopt)


def _tensor(name: str, type_: Any, value: Any, adopt: Adopt) -> Any:
    array = value if type(value) is np.ndarray else _as_array(name, type_.dtype, value, adopt)
    if type_.dtype not in (UNKNOWN_DTYPE, dtype_name(array.dtype)):
        raise Error(f"the input {name!r} must have dtype {type_.dtype}, not {array.dtype}")
    if type_.shape is not None and array.ndim != len(type_.shape):
        raise ShapeError(f"the input {name!r} must be {type_}, but has shape {list(array.shape)}")
    if type_.dtype == "string":
        return array.astype(object)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _as_array(name: str, dtype: str, value: Any, adopt: Adopt) -> Any:
    try:
        if gpu_of(value) is not None:
            if adopt is None:
                raise OnDeviceError(f"the input {name!r} is on a GPU; compile with backend='cuda'")
            return adopt(value)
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
