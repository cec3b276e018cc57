"""Where a node came from, and what it requires of the sizes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from symshape.base.errors import ShapeError
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol

OWN_LIMIT = " (a limit of symshape, not of the model)"


class Origin(NamedTuple):
    """The user's node: its name and op in their model, or the line of Python that built it."""

    name: str
    op: str
    location: str = ""

    def __str__(self) -> str:
        node = f"node {self.name!r} ({self.op})" if self.name else self.op
        return f"{node} at {self.location}" if self.location else node


class OperandSize(NamedTuple):
    """One of the sizes that a requirement is about, and the operand and axis that have it."""

    dim: Dim
    tensor: str = ""
    axis: int | None = None

    def describe(self, value: str) -> str:
        formula = d.show(self.dim)
        text = value if value == formula else f"{value} ({formula})"
        if self.axis is None:
            return text
        return f"{text} on axis {self.axis}" + (f" of {self.tensor!r}" if self.tensor else "")


@dataclass(frozen=True, slots=True)
class Requirement:
    """A condition on sizes that a run checks.

    `kind` says whose it is: the "model" cannot run without it, the user "assumed" it, or the
    formulas rest on it for "exactness" (that sizes fit the float or integer they pass through).
    """

    condition: Cond
    origin: Origin
    reason: str = ""
    sizes: tuple[OperandSize, ...] = ()
    kind: Literal["model", "assumed", "exactness"] = "model"

    def symbols(self) -> frozenset[Symbol]:
        return d.symbols_in(self.condition)

    def substituted(self, replacements: Mapping[Symbol, Dim]) -> Requirement:
        sizes = tuple(s._replace(dim=d.substitute(s.dim, replacements)) for s in self.sizes)
        return replace(self, condition=d.substitute(self.condition, replacements), sizes=sizes)

    def violation(self, sizes: Mapping[Symbol, int] | None = None) -> ShapeError:
        """The error for sizes that break this requirement, or for a model that no sizes fit."""
        given = sizes or {}
        return ShapeError(self.complaint(given, lambda dim: d.show(d.substitute(dim, given))))

    def complaint(self, bound: Collection[Symbol], value: Callable[[Dim], str]) -> str:
        """`value` shows what a dim comes to, where these symbols have sizes."""
        text = str(self.origin)
        if not isinstance(self.condition, int):
            text += f" requires {d.show(self.condition)}"
            known = sorted(self.symbols().intersection(bound), key=str)
            if known:
                text += ", but " + " and ".join(f"{d.show(s)} = {value(s)}" for s in known)
        if self.reason:
            text += f": {self.reason}"
        if self.sizes:
            text += "; got " + " and ".join(size.describe(value(size.dim)) for size in self.sizes)
        return text + OWN_LIMIT * (self.kind == "exactness")
