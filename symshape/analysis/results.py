"""What all answers share: JSON data, and text that a notebook shows as it is."""

from __future__ import annotations

import dataclasses
import html
from collections.abc import Mapping
from typing import Any

import sympy

from symshape.symbolic import dims as d


class Result:
    """A frozen dataclass whose `str` is what the command line prints."""

    def to_dict(self) -> dict[str, Any]:
        """The public fields as JSON data. A dim is an integer, or the text of a formula."""
        names = (field.name for field in dataclasses.fields(self))  # type: ignore[arg-type]
        return {name: _plain(getattr(self, name)) for name in names if not name.startswith("_")}

    def _repr_html_(self) -> str:
        return preformatted(str(self))


def preformatted(text: str) -> str:
    """Text as HTML, with the lines that start at the margin in bold."""
    lines = map(html.escape, text.split("\n"))
    marked = (f"<b>{line}</b>" if line[:1].strip() else line for line in lines)
    return '<pre style="overflow-x: auto; white-space: pre">' + "\n".join(marked) + "</pre>"


def _plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, sympy.Expr):
        return d.show(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value
