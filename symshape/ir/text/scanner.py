"""A cursor over the text form, which reads words, strings, numbers and formulas."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from symshape.base.errors import Error
from symshape.ir.text.words import WORD

Item = TypeVar("Item")

_SPACE = re.compile(r"[^\S\n]*(?:#[^\n]*)?")
_SPACE_AND_LINES = re.compile(r"(?:\s+|#[^\n]*)*+")
_STRING = re.compile(r"""("(?:[^"\\\n]+|\\.)*+"|'(?:[^'\\\n]+|\\.)*+')""")
_NUMBER = re.compile(r"[-+]?(?:inf\b|nan\b|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", re.ASCII)
_OPERAND = re.compile(rf"\w+|{_STRING.pattern}")
_PREFIX = re.compile(r"-|not\b|\w+\(|\(")
_OPERATOR = re.compile(r"\*\*|//|[=!<>]=|[-+*%<>]|(?:if|else|and|or)\b")


class Scanner:
    """A line break ends a statement, except inside brackets."""

    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0
        self._brackets = 0

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.position) + 1

    def expected(self, what: str) -> NoReturn:
        self._skip()
        rest = self.text[self.position : self.position + 30].partition("\n")[0]
        end = "the end of the " + ("line" if self.position < len(self.text) else "file")
        raise Error(f"expected {what}, but found {repr(rest) if rest else end}")

    def _skip(self, lines: bool = False) -> None:
        pattern = _SPACE_AND_LINES if lines or self._brackets else _SPACE
        if space := pattern.match(self.text, self.position):
            self.position = space.end()

    def next_statement(self) -> None:
        self._skip(lines=True)

    def end_statement(self) -> None:
        if not (self.at_end() or self.sees("\n") or self.sees("}")):
            self.expected("the end of the line")

    def at_end(self) -> bool:
        self._skip()
        return self.position == len(self.text)

    def sees(self, sign: str) -> bool:
        self._skip()
        return self.text.startswith(sign, self.position)

    def accept(self, sign: str) -> bool:
        """Step over a sign, or over a keyword that is not the start of a longer word."""
        if not self.sees(sign):
            return False
        word = WORD.match(self.text, self.position)
        if word and word[0] != sign:
            return False
        self.position += len(sign)
        return True

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            self.expected(repr(sign))

    def match(self, pattern: re.Pattern[str]) -> str | None:
        self._skip()
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found[0] if found else None

    @contextmanager
    def between(self, opening: str, closing: str) -> Iterator[None]:
        self.expect(opening)
        self._brackets += 1
        yield
        self.expect(closing)
        self._brackets -= 1

    def listed(self, opening: str, item: Callable[[], Item], closing: str) -> list[Item]:
        items = []
        with self.between(opening, closing):
            while not self.sees(closing):
                items.append(item())
                if not self.accept(","):
                    break
        return items

    def sees_string(self) -> bool:
        return self.sees('"') or self.sees("'")

    def string(self) -> str:
        literal = self.match(_STRING) or self.expected("a quoted string")
        if "\\" not in literal:
            return literal[1:-1]
        try:
            with warnings.catch_warnings(action="error"):
                return str(ast.literal_eval(literal))
        except (SyntaxError, ValueError):
            raise Error("a string has a bad escape") from None

    def name(self, what: str) -> str:
        return self.string() if self.sees_string() else self.match(WORD) or self.expected(what)

    def number(self) -> int | float:
        text = self.match(_NUMBER) or self.expected("a number")
        if len(text) > 400:
            raise Error("a number is too long")
        return int(text) if text.lstrip("+-").isdigit() else float(text)

    def integer(self) -> int:
        if not isinstance(number := self.number(), int):
            raise Error(f"expected an integer, but found {number}")
        return number

    def formula(self) -> str:
        """The text of a dim or a condition: it ends where no operator follows an operand."""
        parts, depth = [], 0
        while True:
            while prefix := self.match(_PREFIX):
                parts.append(prefix)
                depth += prefix.endswith("(")
            parts.append(self.match(_OPERAND) or self.expected("a size"))
            while depth and self.accept(")"):
                parts.append(")")
                depth -= 1
            operator = "," if depth and self.accept(",") else self.match(_OPERATOR)
            if operator is None:
                return self.expected("')'") if depth else " ".join(parts)
            parts.append(operator)

    def json(self) -> Any:
        self._skip()
        try:
            data, self.position = json.JSONDecoder().raw_decode(self.text, self.position)
        except ValueError as error:
            raise Error(f"expected JSON: {error}") from None
        return data
