"""One type for a value that may come from either of two places: branches, or trips of a loop."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, cast

from symshape.base.errors import ShapeError
from symshape.infer.elements import contents
from symshape.ir.dtypes import UNKNOWN_DTYPE, DType
from symshape.ir.types import UNKNOWN, Array, OptionalType, SequenceType, Shape, TensorType, Type
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


@dataclass(frozen=True)
class Open:
    """Stands in a merged shape for a size with no formula. Equal keys are equal sizes."""

    key: Hashable
    first: Dim = field(compare=False)
    second: Dim = field(compare=False)


Choose: TypeAlias = Callable[[Any, Dim], Dim | Open]


@dataclass(frozen=True)
class Merger:
    """`choose` merges two sizes, and `keeps` says whether a condition means anything outside."""

    choose: Choose
    keeps: Callable[[Dim], bool]

    def types(self, a: Type, b: Type) -> Type:
        """What holds of both. Only a tensor's own shape may have `Open` sizes in it."""
        if UNKNOWN_DTYPE in (a.dtype, b.dtype):
            return UNKNOWN
        if isinstance(a, OptionalType) or isinstance(b, OptionalType):
            return self._optionals(a, b)
        if a.dtype == b.dtype and isinstance(a, SequenceType) and isinstance(b, SequenceType):
            return self._sequences(a, b)
        if a.dtype == b.dtype and isinstance(a, TensorType) and isinstance(b, TensorType):
            return self._tensors(a, b)
        raise ShapeError(f"a result is {_kind(a)} one time and {_kind(b)} another")

    def _closed(self, a: Any, b: Dim | None) -> Dim | None:
        merged = None if a is None or b is None else self.choose(a, b)
        return None if isinstance(merged, Open) else merged

    def _tensors(self, a: TensorType, b: TensorType) -> TensorType:
        if a.shape is None or b.shape is None or a.rank != b.rank:
            return TensorType(a.dtype, None, self._closed(_count(a), _count(b)))
        shape = cast(
            Shape, tuple(map(self.choose, a.dims, b.dims))
        )  # until its open dims are closed
        if a.contents is None or b.contents is None or not shape == a.dims == b.dims:
            return TensorType(a.dtype, shape)
        return TensorType(a.dtype, shape, contents=self._contents(a.dtype, a.contents, b.contents))

    def _contents(self, dtype: DType, a: Array, b: Array) -> Array | None:
        def element(x: Any, y: Any) -> Any:
            if dtype.is_integer:
                merged = self._closed(x, y)
                # A run checks that formulas fit these two. In a narrower one they may wrap around.
                return merged if dtype in ("int32", "int64") or merged == x else None
            if dtype == "bool" and x is not None and y is not None and x != y:
                number = self._closed(d.select(x, 1, 0), d.select(y, 1, 0))
                return None if number is None or not self.keeps(number) else d.eq(number, 1)
            plain = isinstance(x, float) or (d.is_condition(x) and self.keeps(x))
            return x if plain and repr(x) == repr(y) else None

        merged = list(map(element, a.flat, b.flat))
        return None if all(e is None for e in merged) else contents.array(merged, a.shape)

    def _sequences(self, a: SequenceType, b: SequenceType) -> SequenceType:
        left, right = (b if a.length == 0 else a).shape, (a if b.length == 0 else b).shape
        shape = None
        if left is not None and right is not None and len(left) == len(right):
            shape = tuple(map(self._closed, left, right))
        items = None
        if a.items is not None and b.items is not None and len(a.items) == len(b.items):
            items = tuple(_without_open(x) for x in map(self._tensors, a.items, b.items))
        return SequenceType(a.dtype, shape, self._closed(a.length, b.length), items)

    def _optionals(self, a: Type, b: Type) -> OptionalType:
        x, y = (t if isinstance(t, OptionalType) else OptionalType(t, True) for t in (a, b))
        left, right = (y if x.present is False else x), (x if y.present is False else y)
        element: Any = self.types(left.element, right.element)
        element = _without_open(element) if isinstance(element, TensorType) else element
        return OptionalType(element, x.present if x.present == y.present else None)


def _kind(type_: Type) -> str:
    return f"a {'sequence' if isinstance(type_, SequenceType) else 'tensor'} of {type_.dtype}"


def _is_open(x: TensorType) -> bool:
    return any(isinstance(dim, Open) for dim in x.shape or ())


def _count(x: TensorType) -> Dim | None:
    return x.count if x.shape is None or _is_open(x) else x.size


def _without_open(x: TensorType) -> TensorType:
    """A run binds symbols from tensors only, so one inside another value must do without."""
    return TensorType(x.dtype, None) if _is_open(x) else x


def closed(type_: Type, size: Callable[[Open, int], Dim]) -> Type:
    """The type with `size(open, axis)` in place of each open size."""
    if not isinstance(type_, TensorType) or not _is_open(type_):
        return type_
    shape = (size(x, axis) if isinstance(x, Open) else x for axis, x in enumerate(type_.dims))
    return replace(type_, shape=tuple(shape))


def statement(type_: Type) -> Hashable:
    """All that a merged type says, to compare by; `==` on types leaves the elements out."""
    if isinstance(type_, OptionalType):
        return statement(type_.element), type_.present
    if isinstance(type_, SequenceType):
        return type_, None if type_.items is None else tuple(map(statement, type_.items))
    return type_, None if type_.contents is None else tuple(map(repr, type_.contents.flat))
