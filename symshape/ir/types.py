"""The types of values, and constant tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symshape.base.errors import Error
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[Dim, ...]

UNKNOWN_DTYPE = "?"
NUMPY_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
# Analysed like any other, but NumPy has no arithmetic for them. The values are their bits.
NARROW_DTYPES = {
    "bfloat16": 16,
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"), 8),
    "float8_e8m0fnu": 8,
    **dict.fromkeys(("float6_e2m3fn", "float6_e3m2fn"), 6),
    **dict.fromkeys(("float4_e2m1fn", "int4", "uint4"), 4),
    **dict.fromkeys(("int2", "uint2"), 2),
}
DTYPES = frozenset([*NUMPY_DTYPES, *NARROW_DTYPES, "string", UNKNOWN_DTYPE])


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_integer(dtype: str) -> bool:
    return "int" in dtype


def bits_of(dtype: str) -> int:
    """The bits of one element; 0 for strings and for an unknown dtype."""
    if dtype in NUMPY_DTYPES:
        return 8 * np.dtype(dtype).itemsize
    return NARROW_DTYPES.get(dtype, 0)


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OUST" else dtype.name


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype != "string" and dtype not in NUMPY_DTYPES:
        raise Error(f"NumPy has no dtype {dtype}")
    return np.dtype(object if dtype == "string" else dtype)


class Tensor:
    """A constant. Its elements are read on first use, so analysis never touches a weight."""

    __slots__ = ("_array", "_read", "dtype", "shape")

    def __init__(self, dtype: str, shape: Iterable[int], read: Callable[[], Array]) -> None:
        self.dtype, self.shape = dtype, tuple(shape)
        self._read = read
        self._array: Array | None = None

    @staticmethod
    def of(elements: Any, dtype: str | None = None) -> Tensor:
        array = np.asarray(elements, dtype and numpy_dtype(dtype))
        return Tensor(dtype_name(array.dtype), array.shape, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def array(self) -> Array:
        """The elements, read-only. An `Error` if they are stored in a file that is absent."""
        if self._array is None:
            self._array = self._read().view()
            self._array.flags.writeable = False
        return self._array

    def read(self) -> Array:
        """The elements, without holding on to them: for a weight that is copied once."""
        return self._read() if self._array is None else self._array

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor.of, (self.read(),)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}{list(self.shape)})"


class UnknownShapeError(Exception):
    """A rule needs a rank or a value that is unknown, so its results have unknown rank."""


class ElementSpan(NamedTuple):
    """The least and the greatest element of an integer tensor. Both occur, unless it is empty."""

    low: Dim
    high: Dim


@dataclass(frozen=True, slots=True)
class TensorType:
    """A dtype and dims, with what is known of the elements; equality looks at the first two.

    `shape` is None where the rank is unknown, and `count` may then still give the element count.
    `contents` is an object array: see `symshape.infer.contents` for its elements.
    """

    dtype: str
    shape: Shape | None
    count: Dim | None = None
    contents: Array | None = field(default=None, compare=False, repr=False)
    span: ElementSpan | None = field(default=None, compare=False, repr=False)
    constant: Tensor | None = field(default=None, compare=False, repr=False)

    @property
    def dims(self) -> Shape:
        if self.shape is None:
            raise UnknownShapeError
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Dim:
        return d.prod(self.dims) if self.count is None else self.count

    def bare(self) -> TensorType:
        """The type alone, with nothing about the elements."""
        return TensorType(self.dtype, self.shape, self.count)

    def __str__(self) -> str:
        return show_type(self)


@dataclass(frozen=True, slots=True)
class SequenceType:
    """Tensors of one dtype. `shape` is what they share, with None for a dim that varies."""

    dtype: str
    shape: tuple[Dim | None, ...] | None
    length: Dim | None = None
    items: tuple[TensorType, ...] | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return show_type(self)


@dataclass(frozen=True, slots=True)
class OptionalType:
    element: TensorType | SequenceType
    present: bool | None = field(default=None, compare=False)

    @property
    def dtype(self) -> str:
        return self.element.dtype

    def __str__(self) -> str:
        return show_type(self)


Type: TypeAlias = TensorType | SequenceType | OptionalType
UNKNOWN = TensorType(UNKNOWN_DTYPE, None)


def dims_in(type_: Type) -> Iterator[Dim]:
    """Every dim that the type states."""
    if isinstance(type_, OptionalType):
        yield from dims_in(type_.element)
    else:
        extra = type_.count if isinstance(type_, TensorType) else type_.length
        yield from (dim for dim in (*(type_.shape or ()), extra) if dim is not None)


def symbols_of(type_: Type) -> frozenset[Symbol]:
    return frozenset().union(*map(d.symbols_in, dims_in(type_)))


def show_type(type_: Type, show: Callable[[Dim], str] = d.show) -> str:
    """`float32[batch, 3]`; `[...]` is an unknown rank and `None` a dim that varies."""
    if isinstance(type_, OptionalType):
        return f"optional({show_type(type_.element, show)})"
    dtype = "unknown" if type_.dtype == UNKNOWN_DTYPE else type_.dtype
    if type_.shape is None:
        text = f"{dtype}[...]"
    else:
        listed = ", ".join("None" if dim is None else show(dim) for dim in type_.shape)
        text = f"{dtype}[{listed}]" if listed else dtype
    if isinstance(type_, SequenceType):
        length = "" if type_.length is None else f", {show(type_.length)}"
        return f"sequence({text}{length})"
    return text if type_.count is None else f"counted({text}, {show(type_.count)})"
