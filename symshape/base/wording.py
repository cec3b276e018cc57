"""Plain text for people, in which a name from a model is never anything but text."""

from __future__ import annotations

import difflib
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence

from symshape.base.errors import Error

_LISTED = 12  # with more names than this, a mistyped one gets only the nearest
SCREEN_WIDTH = 120
_WIDEST_COLUMN = 56  # a longer cell pushes its own row over, and not the others


def printable(text: str) -> str:
    """Text with its line breaks, terminal escapes and other invisible characters spelt out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    *most, last = words
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def table(rows: Iterable[Sequence[str]], indent: int = 2) -> list[str]:
    """Rows in aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN), default=0)
        for column in zip(*cells, strict=True)
    ]
    return [(" " * indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def section(title: str, rows: Iterable[Sequence[str]]) -> list[str]:
    """A heading and its table, after a blank line; nothing if there are no rows."""
    lines = table(rows)
    return ["", printable(title), *lines] if lines else []


def wrapped(line: str) -> list[str]:
    """A row of a table on as many lines as a screen needs, each under its last column."""
    if len(line) <= SCREEN_WIDTH:
        return [line]
    starts = [gap.end() for gap in re.finditer(r"  +", line) if gap.end() <= SCREEN_WIDTH * 2 // 3]
    indent = " " * (max(starts, default=0) + 2)
    return textwrap.wrap(
        line, SCREEN_WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def nearest_names(name: str, names: Collection[str], most: int = 5) -> list[str]:
    """The names that contain this one, or else those spelt most like it."""
    folded = {candidate.casefold(): candidate for candidate in names}
    wanted = name.casefold()
    found = sorted((key for key in folded if wanted and wanted in key), key=len)[:most]
    return [folded[key] for key in found or difflib.get_close_matches(wanted, folded, most)]


def unknown_name(kind: str, name: str, names: Collection[str]) -> Error:
    """The error for a mistyped name, which offers the real ones."""
    text = f"there is no {kind} {name!r}"
    if not names:
        return Error(f"{text}: the model has no {kind}s")
    if len(names) <= _LISTED or kind == "dim":
        return Error(f"{text}; the {kind}s are {listed([repr(real) for real in names])}")
    if nearest := nearest_names(name, names):
        return Error(f"{text}; did you mean {listed([repr(real) for real in nearest], 'or')}?")
    return Error(f"{text}, and none of the {counted(len(names), kind)} has a name like it")
