"""The expressions of generated code, as trees. Python's operators build them, with C's meanings."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

Operand: TypeAlias = "Code | int"


@dataclass(frozen=True, slots=True)
class Pointer:
    """To elements as they are stored."""

    dtype: str
    written: bool = True


@dataclass(frozen=True, slots=True)
class Declared:
    """A type that a back end's support code declares."""

    name: str


CodeType: TypeAlias = str | Pointer | Declared  # a dtype is a value as it is computed


class Code:
    """`==` compares trees: `equal` builds a comparison."""

    __slots__ = ()
    __iter__ = None  # indexing would otherwise make it an endless sequence

    def __add__(self, other: Operand) -> Code:
        return binary("+", self, other)

    def __radd__(self, other: int) -> Code:
        return binary("+", other, self)

    def __sub__(self, other: Operand) -> Code:
        return binary("-", self, other)

    def __mul__(self, other: Operand) -> Code:
        return binary("*", self, other)

    def __rmul__(self, other: int) -> Code:
        return binary("*", other, self)

    def __truediv__(self, other: Operand) -> Code:
        return binary("/", self, other)

    def __rtruediv__(self, other: int) -> Code:
        return binary("/", other, self)

    def __mod__(self, other: Operand) -> Code:
        return binary("%", self, other)

    def __and__(self, other: Operand) -> Code:
        return binary("&", self, other)

    def __or__(self, other: Operand) -> Code:
        return binary("|", self, other)

    def __xor__(self, other: Operand) -> Code:
        return binary("^", self, other)

    def __lt__(self, other: Operand) -> Code:
        return binary("<", self, other)

    def __le__(self, other: Operand) -> Code:
        return binary("<=", self, other)

    def __gt__(self, other: Operand) -> Code:
        return binary(">", self, other)

    def __ge__(self, other: Operand) -> Code:
        return binary(">=", self, other)

    def __neg__(self) -> Code:
        return Unary("-", self)

    def __invert__(self) -> Code:
        return Unary("~", self)

    def __getitem__(self, index: Operand) -> Code:
        return Element(self, lift(index))

    def dot(self, name: str) -> Code:
        return Member(self, name, through_pointer=False)

    def arrow(self, name: str) -> Code:
        return Member(self, name, through_pointer=True)


@dataclass(frozen=True, slots=True)
class Name(Code):
    text: str


@dataclass(frozen=True, slots=True)
class Number(Code):
    """An integer of index arithmetic, which takes the type of what it meets."""

    value: int


@dataclass(frozen=True, slots=True, eq=False)
class Literal(Code):
    """An element of some dtype."""

    value: float
    dtype: str

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)  # -0.0 is not 0.0, and NaN is itself

    def __hash__(self) -> int:
        return hash(repr(self))


@dataclass(frozen=True, slots=True)
class String(Code):
    text: str


@dataclass(frozen=True, slots=True)
class Unary(Code):
    op: str
    operand: Code


@dataclass(frozen=True, slots=True)
class Binary(Code):
    op: str
    left: Code
    right: Code


@dataclass(frozen=True, slots=True)
class Choice(Code):
    condition: Code
    then: Code
    otherwise: Code


@dataclass(frozen=True, slots=True)
class Convert(Code):
    type: CodeType
    operand: Code


@dataclass(frozen=True, slots=True)
class Call(Code):
    function: Code
    arguments: tuple[Code, ...]


@dataclass(frozen=True, slots=True)
class Element(Code):
    array: Code
    index: Code


@dataclass(frozen=True, slots=True)
class Member(Code):
    owner: Code
    name: str
    through_pointer: bool


@dataclass(frozen=True, slots=True)
class Aggregate(Code):
    """The fields of a structure or the elements of an array. Without a type, an initialiser."""

    type: Declared | None
    parts: tuple[Code, ...]


@dataclass(frozen=True, slots=True)
class Lambda(Code):
    """A function whose parameters and result all have one dtype."""

    dtype: str
    parameters: tuple[Name, ...]
    result: Code


ZERO, ONE = Number(0), Number(1)


def lift(operand: Operand) -> Code:
    return operand if isinstance(operand, Code) else Number(int(operand))


def binary(op: str, left: Operand, right: Operand) -> Code:
    """Only a `Number` is simplified away: x + 0.0 is not x."""
    a, b = lift(left), lift(right)
    if op in ("+", "-", "*") and isinstance(a, Number) and isinstance(b, Number):
        x, y = a.value, b.value
        return Number(x + y if op == "+" else x - y if op == "-" else x * y)
    if (op in ("+", "-") and b == ZERO) or (op == "*" and (b == ONE or a == ZERO)):
        return a
    if (op == "+" and a == ZERO) or (op == "*" and (a == ONE or b == ZERO)):
        return b
    return Binary(op, a, b)


def chain(op: str, operands: Iterable[Code], empty: Operand = 1) -> Code:
    listed = list(operands)
    return reduce(lambda a, b: binary(op, a, b), listed) if listed else lift(empty)


def equal(left: Operand, right: Operand) -> Code:
    return binary("==", left, right)


def unequal(left: Operand, right: Operand) -> Code:
    return binary("!=", left, right)


def negation(operand: Code) -> Code:
    return Unary("!", operand)


def address(place: Code) -> Code:
    return Unary("&", place)


def choice(condition: Code, then: Operand, otherwise: Operand) -> Code:
    return Choice(condition, lift(then), lift(otherwise))


def call(function: str | Code, *arguments: Operand) -> Code:
    callee = Name(function) if isinstance(function, str) else function
    return Call(callee, tuple(map(lift, arguments)))


def aggregate(type_name: str | None, *parts: Operand) -> Code:
    return Aggregate(Declared(type_name) if type_name else None, tuple(map(lift, parts)))
