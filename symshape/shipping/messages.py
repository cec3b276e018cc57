"""Python's own error messages as C strings, with a field for each number that a call supplies."""

from __future__ import annotations

import re

from symshape.base.errors import Error, ShapeError
from symshape.lower.code import tree as c
from symshape.lower.code.tree import Code, Name

# Lone surrogates, which no text that was read as UTF-8 has.
_OPEN, _CLOSE = "\ud800", "\ud801"
_FIELD = re.compile(rf"{_OPEN}(\w+){_CLOSE}")


class Field(str):
    """Stands for a value while a message is formatted. `support/messages.c` has the letters."""

    number: int

    def __new__(cls, letter: str, number: int = 0) -> Field:
        field = super().__new__(cls, f"{_OPEN}{letter}{number}{_CLOSE}")
        field.number = number
        return field

    def __repr__(self) -> str:
        return str(self)

    def __format__(self, style: str) -> str:
        return str(Field("g", self.number) if style == "g" else self)


def template(text: object) -> Code:
    return c.String(_FIELD.sub(r"%\1;", str(text).replace("%", "%%0;")))


def message(error: Error, prefix: str, otherwise: str) -> Code:
    """An `ss_message`, whose status is `otherwise` unless the error is about shapes."""
    status = "BAD_SHAPE" if isinstance(error, ShapeError) else otherwise
    return c.aggregate(None, Name(f"{prefix}_{status}"), template(error))
