"""Constants as text, bit for bit: a list of elements, or base64 where that is long or inexact."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symshape.base.errors import Error
from symshape.ir.dtypes import DType
from symshape.ir.text.scanner import Scanner
from symshape.ir.text.words import quote
from symshape.ir.types import Array, Tensor, TensorType

_LONGEST_LIST = 64
_LONGEST_SHOWN = 16
_LEFT_OUT = "{...}"


def print_tensor(tensor: Tensor, elide: bool) -> str:
    return f"{TensorType(tensor.dtype, tensor.shape)} {_elements(tensor, elide)}"


def _elements(tensor: Tensor, elide: bool) -> str:
    if elide and tensor.size > _LONGEST_SHOWN:
        return _LEFT_OUT
    try:
        array = tensor.read()
    except Error:
        if elide:
            return _LEFT_OUT
        raise
    if tensor.dtype == "string":
        texts = (x.decode(errors="surrogateescape") if type(x) is bytes else x for x in array.flat)
        return "{" + ", ".join(map(quote, texts)) + "}"
    if tensor.size <= _LONGEST_LIST and tensor.dtype.kind != "complex":
        words = [str(x) for x in array.flat]
        numbers = [float(w) for w in words] if tensor.dtype.is_float else array.ravel().tolist()
        if _array(numbers, tensor.dtype).tobytes() == array.tobytes():  # a nan may have a payload
            return "{" + ", ".join(words) + "}"
    return f'base64 "{base64.b64encode(array.tobytes()).decode()}"'


def parse_tensor(scanner: Scanner, dtype: DType, shape: tuple[int, ...]) -> Tensor:
    """The elements that follow a constant's type."""
    count = math.prod(shape)
    if scanner.accept(_LEFT_OUT):
        return Tensor(dtype, shape, _absent)
    if scanner.accept("base64"):
        try:
            flat = np.frombuffer(base64.b64decode(scanner.string(), validate=True), dtype.storage)
        except ValueError:
            raise Error(f"the text is not the base64 of {dtype} elements") from None
        flat = flat.view(np.uint8) != 0 if dtype == "bool" else flat
    else:
        flat = _array(scanner.listed("{", lambda: _element(scanner, dtype), "}"), dtype)
    if flat.size != count:
        raise Error(f"a constant of shape {list(shape)} has {count} elements, not {flat.size}")
    try:
        return Tensor.of(flat.reshape(shape))
    except ValueError:
        raise Error(f"no array can have the shape {list(shape)}") from None


def _absent() -> Array:
    raise Error(f"the elements of a constant were left out of the text, as {_LEFT_OUT}")


def _element(scanner: Scanner, dtype: DType) -> Any:
    if dtype == "string":
        return scanner.string()
    if dtype == "bool":
        return scanner.accept("True") or (
            not scanner.accept("False") and scanner.expected("True or False")
        )
    return scanner.integer() if dtype.is_integer else scanner.number()


def _array(elements: Sequence[Any], dtype: DType) -> Array:
    try:
        with np.errstate(all="ignore"):
            array = np.array(elements, dtype.storage)
        if not dtype.is_integer or array.tolist() == list(elements):
            return array
    except (OverflowError, TypeError):
        pass
    raise Error(f"an element is out of the range of {dtype}")
