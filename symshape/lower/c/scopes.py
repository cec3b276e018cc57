"""The blocks of a C function, kept open so that a statement can go in any enclosing one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from symshape.lower.loops.indices import Local, Variable
from symshape.lower.loops.ir import Expr


class Span(NamedTuple):
    """The part of a loop's range from `first` to below `end`, as C text."""

    variable: Variable
    first: str
    end: str


class Tile(NamedTuple):
    """Lanes that a work item handles side by side. A value that varies across them is an array."""

    span: Span
    most: int


@dataclass(eq=False)
class Scope:
    parent: Scope | None
    counters: dict[Local, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    values: dict[Expr, str] = field(default_factory=dict)
    arrays: dict[Expr, str] = field(default_factory=dict)  # over the lanes of the tile
    rows: dict[Expr, str] = field(
        default_factory=dict
    )  # kept from one pass over a row for the next
    staging: Loop | None = None  # the loop that is filling arrays, while more may join it

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def home(self, variables: Iterable[Local]) -> Scope:
        """The outermost scope in which all of these variables are bound."""
        wanted = set(variables)
        return next(s for s in self.chain() if s.parent is None or wanted & s.counters.keys())

    def counter(self, variable: Local) -> str | None:
        return self.home([variable]).counters.get(variable)

    def add_block(self, opening: str, lines: Iterable[str]) -> None:
        self.lines += block(opening, lines)


@dataclass(eq=False, kw_only=True)
class Loop(Scope):
    """An innermost loop, which the compiler should vectorise."""

    span: Span
    over_tile: bool = False
    scalar: bool = False  # it gathers or scatters, which vector instructions do no faster
    gathers: Loop | None = None  # runs first, and copies scattered elements into arrays
    segment: dict[str, str] = field(default_factory=dict)  # what each segment starts with, by name
    after: list[str] = field(default_factory=list)
    kept: dict[Expr, str] = field(default_factory=dict)

    @property
    def outside(self) -> Scope:
        assert self.parent is not None
        return self.parent

    @property
    def name(self) -> str:
        return self.counters[self.span.variable]

    def close(self) -> None:
        if self.gathers:
            self.gathers.close()
        first, end = ("from", "to") if self.segment else self.span[1:]
        hint, body = "SS_INDEPENDENT", self.lines
        if self.scalar:
            hint, body = "SS_UNROLLED", [*body, "SS_SCALAR;"]
        # Turns of a loop that holds another share scratch rows, so they are not independent.
        hints = [] if any(line.endswith("{") for line in body) else [hint]
        lines = [*hints, *block(counting(self.name, first, end), body)]
        if self.segment:
            _, first, end = self.span
            lines = block(
                f"for (int64_t from = {first}, to; from < {end}; from = to)",
                [f"to = ss_min({end}, from + SS_SEGMENT);", *self.segment.values(), *lines],
            )
        self.outside.lines += [*lines, *self.after]
        self.outside.rows.update(self.kept)


def block(opening: str, lines: Iterable[str]) -> list[str]:
    return [f"{opening} {{".lstrip(), *(f"    {line}" for line in lines), "}"]


def counting(name: str, first: str, end: str) -> str:
    return f"for (int64_t {name} = {first}; {name} < {end}; {name}++)"
