"""Dims, types and attribute values in the text form, each with its printer and its parser."""

from __future__ import annotations

import numbers
from functools import lru_cache
from typing import Any, cast

from symshape.base import limits
from symshape.base.errors import Error, LimitError
from symshape.ir.dtypes import DTYPES, UNKNOWN_DTYPE, DType
from symshape.ir.graph import Dims
from symshape.ir.text.scanner import Scanner
from symshape.ir.text.tensors import parse_tensor, print_tensor
from symshape.ir.text.words import WORD, quote
from symshape.ir.types import OptionalType, SequenceType, Shape, Tensor, TensorType, Type, show_type
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol

_KEYWORDS = {"True": True, "False": False, "None": None}
_dim_of = lru_cache(maxsize=4096)(d.parse)


def _spell(symbol: Symbol) -> str:
    return str(symbol.name) if d.is_plain_name(symbol.name) else quote(symbol.name)


@lru_cache(maxsize=4096, typed=True)
def print_dim(dim: Dim) -> str:
    return d.show(dim, _spell)


def parse_dim(scanner: Scanner) -> Dim:
    return _dim_of(scanner.formula())


def parse_condition(scanner: Scanner) -> Cond:
    return d.parse_condition(scanner.formula())


def _dim_or_condition(scanner: Scanner) -> Dim:
    text = scanner.formula()
    try:
        return d.parse_condition(text)
    except Error:
        return _dim_of(text)


def print_type(type_: Type) -> str:
    return show_type(type_, print_dim)


def parse_type(scanner: Scanner) -> Type:
    if not scanner.accept("optional"):
        return _sequence_or_tensor(scanner)
    with scanner.between("(", ")"):
        return OptionalType(_sequence_or_tensor(scanner))


def _sequence_or_tensor(scanner: Scanner) -> SequenceType | TensorType:
    if scanner.accept("sequence"):
        with scanner.between("(", ")"):
            dtype, shape = _dtype(scanner), _shape(scanner)
            return SequenceType(dtype, shape, parse_dim(scanner) if scanner.accept(",") else None)
    if not scanner.accept("counted"):
        return _tensor_type(scanner)
    with scanner.between("(", ")"):
        tensor = _tensor_type(scanner)
        scanner.expect(",")
        return TensorType(tensor.dtype, tensor.shape, parse_dim(scanner))


def _tensor_type(scanner: Scanner) -> TensorType:
    dtype, shape = _dtype(scanner), _shape(scanner)
    if any(dim is None for dim in shape or ()):
        raise Error("only a sequence may have None for a dim: give it a name")
    return TensorType(dtype, cast(Shape | None, shape))


def _dtype(scanner: Scanner) -> DType:
    word = scanner.match(WORD) or scanner.expected("a dtype")
    if word != "unknown" and word not in DTYPES:
        raise Error(f"there is no dtype {word!r}")
    return UNKNOWN_DTYPE if word == "unknown" else DType(word)


def _shape(scanner: Scanner) -> tuple[Dim | None, ...] | None:
    if scanner.accept("[...]"):
        return None
    if not scanner.sees("["):
        return ()
    shape = scanner.listed("[", lambda: None if scanner.accept("None") else parse_dim(scanner), "]")
    if len(shape) > limits.RANK:
        raise LimitError(f"a rank is above the limit of {limits.RANK}")
    return tuple(shape)


def print_attribute(value: Any, elide: bool) -> str:
    match value:
        case None | bool():
            return str(value)
        case str():
            return quote(value)
        case numbers.Integral():
            return str(int(value))
        case numbers.Real():
            return repr(float(value))
        case Dims():
            return f"dims[{', '.join(map(print_dim, value))}]"
        case tuple() | list():
            return f"[{', '.join(print_attribute(item, elide) for item in value)}]"
        case Tensor():
            return print_tensor(value, elide)
        case TensorType() | SequenceType() | OptionalType():
            return f"type({print_type(value)})"
    raise Error(f"an attribute of type {type(value).__name__} has no text form")


def parse_attribute(scanner: Scanner) -> Any:
    if scanner.sees_string():
        return scanner.string()
    if scanner.sees("["):
        return tuple(scanner.listed("[", lambda: parse_attribute(scanner), "]"))
    if scanner.accept("dims"):
        return Dims(scanner.listed("[", lambda: _dim_or_condition(scanner), "]"))
    if scanner.accept("type"):
        with scanner.between("(", ")"):
            return parse_type(scanner)
    start = scanner.position
    word = scanner.match(WORD)
    if word in _KEYWORDS:
        return _KEYWORDS[word]
    scanner.position = start
    if word in (None, "nan", "inf"):
        return scanner.number()
    if word not in DTYPES and word != "unknown":
        scanner.expected("an attribute's value (quote a string, and write sizes as dims[...])")
    type_ = _tensor_type(scanner)
    if type_.shape is None or not all(isinstance(dim, int) and dim >= 0 for dim in type_.shape):
        raise Error(f"the sizes of a constant must be numbers, unlike those of {type_}")
    return parse_tensor(scanner, type_.dtype, tuple(map(int, type_.shape)))
