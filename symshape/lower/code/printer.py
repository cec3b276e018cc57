"""Expressions as text. Only this file knows where brackets go."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from enum import IntEnum

import numpy as np

from symshape.ir.dtypes import DType
from symshape.lower.code import tree as c
from symshape.lower.code.tree import Code, CodeType


class Precedence(IntEnum):
    CHOICE = 0
    LOGIC = 1
    BITS = 2
    COMPARISON = 3
    SUM = 4
    PRODUCT = 5
    PREFIX = 6
    ATOM = 7


_BINARY = {
    **dict.fromkeys(("&&", "||"), Precedence.LOGIC),
    **dict.fromkeys(("&", "|", "^", "<<", ">>"), Precedence.BITS),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Precedence.COMPARISON),
    **dict.fromkeys(("+", "-"), Precedence.SUM),
    **dict.fromkeys(("*", "/", "%"), Precedence.PRODUCT),
}
# Below a sum, C's order surprises readers and compilers warn of it, so operands get brackets.
_OPERANDS = {
    Precedence.LOGIC: Precedence.COMPARISON,
    Precedence.BITS: Precedence.PREFIX,
    Precedence.COMPARISON: Precedence.SUM,
    Precedence.SUM: Precedence.PRODUCT,
    Precedence.PRODUCT: Precedence.PREFIX,
}
_SUFFIXES = {"int64": "ll", "uint32": "u", "uint64": "ull"}


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


class CodePrinter:
    """Expressions, in the syntax that C and CUDA share. A subclass names the types."""

    def type(self, type_: CodeType) -> str:
        if isinstance(type_, c.Pointer):
            return f"{type_.dtype}*"
        return type_.name if isinstance(type_, c.Declared) else str(type_)

    def code(self, code: Code, least: Precedence = Precedence.CHOICE) -> str:
        text, precedence = self._code(code)
        return text if precedence >= least else f"({text})"

    def listed(self, codes: Iterable[Code]) -> str:
        return ", ".join(map(self.code, codes))

    def _code(self, code: Code) -> tuple[str, Precedence]:
        atom, prefix = Precedence.ATOM, Precedence.PREFIX
        match code:
            case c.Name(text):
                return text, atom
            case c.Binary():
                return self._binary(code), _BINARY[code.op]
            case c.Number(value):
                return self._integer(value, "int32" if abs(value) < 1 << 31 else "int64")
            case c.Literal(value, dtype) if DType(dtype).is_float:
                text = _float(value, dtype)
                return text, prefix if text.startswith("-") else atom
            case c.Literal(value, dtype):
                return self._integer(int(bool(value) if dtype == "bool" else value), dtype)
            case c.String(text):
                return _string(text), atom
            case c.Element(array, index):
                return f"{self.code(array, atom)}[{self.code(index)}]", atom
            case c.Call(function, arguments):
                return f"{self.code(function, atom)}({self.listed(arguments)})", atom
            case c.Member(owner, name, through_pointer):
                return f"{self.code(owner, atom)}{'->' if through_pointer else '.'}{name}", atom
            case c.Unary(op, operand):  # two signs in a row would be another operator
                least = prefix if isinstance(operand, c.Convert) else atom
                return op + self.code(operand, least), prefix
            case c.Convert(type_, operand):
                return f"({self.type(type_)}){self.code(operand, prefix)}", prefix
            case c.Choice(condition, then, otherwise):
                first, second = (self.code(x, Precedence.LOGIC) for x in (condition, then))
                return f"{first} ? {second} : {self.code(otherwise)}", Precedence.CHOICE
            case c.Aggregate(type_, parts):
                head = f"({self.type(type_)})" if type_ else ""
                return f"{head}{{{self.listed(parts)}}}", prefix
            case c.Lambda(dtype, parameters, result):
                type_name = self.type(dtype)
                taken = ", ".join(f"{type_name} {name.text}" for name in parameters)
                return f"[]({taken}) -> {type_name} {{ return {self.code(result)}; }}", prefix
        raise TypeError(code)

    def _binary(self, code: c.Binary) -> str:
        precedence = _BINARY[code.op]
        least = left = _OPERANDS[precedence]
        if isinstance(code.left, c.Binary) and _BINARY[code.left.op] == precedence:
            repeated = code.left.op == code.op and precedence != Precedence.COMPARISON
            left = precedence if repeated or precedence >= Precedence.SUM else least
        sign = "*" if code.op == "*" else f" {code.op} "
        return self.code(code.left, left) + sign + self.code(code.right, least)

    def _integer(self, value: int, dtype: str) -> tuple[str, Precedence]:
        """Index arithmetic wraps, so a number that is too large has its low 64 bits."""
        if dtype != "uint64" and abs(value) >= 1 << 63:
            return f"({self.type('int64')}){value % (1 << 64):#x}ull", Precedence.PREFIX
        return f"{value}{_SUFFIXES.get(dtype, '')}", (
            Precedence.PREFIX if value < 0 else Precedence.ATOM
        )


def _string(text: str) -> str:
    """A `?` might start a trigraph. Octal escapes end after three digits, unlike hex ones."""
    encoded = text.encode(errors="backslashreplace")
    spelt = (chr(b) if 32 <= b < 127 and b not in b'"?\\' else f"\\{b:03o}" for b in encoded)
    return f'"{"".join(spelt)}"'


def _float(value: float, dtype: str) -> str:
    with np.errstate(over="ignore"):
        rounded = float(np.asarray(value, dtype))
    if math.isfinite(rounded):
        return repr(rounded) if dtype == "float64" else f"{np.float32(rounded)!s}f"
    return "NAN" if math.isnan(rounded) else "INFINITY" if rounded > 0 else "-INFINITY"
