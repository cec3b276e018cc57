"""What the printer and the parser of the text form must agree on."""

from __future__ import annotations

import re
from collections.abc import Iterable

from symshape.ir.graph import Value
from symshape.ir.requirements import Origin

VERSION = 1

WORD = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
VALUE_NAME = re.compile(r"[\w./-]+", re.ASCII)
REQUIREMENT_KEYWORDS = {"model": "require", "assumed": "assume", "exactness": "rely"}
REQUIREMENT_ORIGIN = Origin("", "the graph")


def default_origin(op: str, results: Iterable[Value]) -> Origin:
    return Origin(next((value.name for value in results if value.name), ""), op)


def quote(text: str) -> str:
    """A Python string literal with no line break or terminal escape in it."""
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return f'"{text}"'


def word_or_quote(text: str) -> str:
    return text if WORD.fullmatch(text) and text != "_" else quote(text)
