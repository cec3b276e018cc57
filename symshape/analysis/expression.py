"""Arithmetic on sizes in which each step rounds to its dtype, as it does in a run."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from symshape.analysis.results import Result
from symshape.ir.dtypes import INT64, DType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol
from symshape.symbolic.dims.intervals import interval


def _divide(a: Any, b: Any) -> Any:
    """Integers divide towards 0."""
    if not isinstance(a, int):
        return a / b
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1) if b else None


# By their ONNX names. IEEE 754 fixes each to the last bit, so every runtime agrees.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": _divide,
    "Neg": lambda a: -a,
    "Abs": abs,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Max": lambda *parts: reduce(np.maximum, parts),
    "Cast": lambda a: a,
}
_SIGNS = {"Add": " + ", "Sub": " - ", "Mul": "*", "Div": "/"}


@dataclass(frozen=True, eq=False)
class Expression(Result):
    """One of OPERATIONS on `operands`, a float `Number`, or an exact integer `Formula`.

    In a formula, each of `names` stands for the operand in its place.
    """

    op: str
    dtype: DType
    operands: tuple[Expression, ...] = ()
    number: float | None = None
    formula: Dim | None = None
    names: tuple[Symbol, ...] = ()

    @cached_property
    def length(self) -> int:
        return 1 + sum(operand.length for operand in self.operands)

    @property
    def never_negative(self) -> bool:
        if self.formula is not None:
            return interval(self.formula)[0] >= 0
        if self.number is not None:
            return self.number >= 0
        narrows = self.dtype.is_integer and self.dtype.bits < 64
        signed = self.op in ("Sub", "Neg") or narrows
        return not signed and all(operand.never_negative for operand in self.operands)

    def symbols(self) -> frozenset[Symbol]:
        own = d.symbols_in(0 if self.formula is None else self.formula) - set(self.names)
        return own.union(*(operand.symbols() for operand in self.operands))

    def evaluate(self, sizes: Mapping[Symbol, int]) -> Any:
        """None where runtimes differ: an integer that overflows, or that comes from a NaN."""
        parts = [operand.evaluate(sizes) for operand in self.operands]
        if any(part is None for part in parts):
            return None
        if self.formula is not None:
            return d.evaluate(self.formula, {**sizes, **dict(zip(self.names, parts, strict=True))})
        with np.errstate(all="ignore"):
            value = self.number if self.op == "Number" else OPERATIONS[self.op](*parts)
            if value is None or self.dtype.is_float:
                return value if value is None else np.asarray(value).astype(self.dtype.storage)[()]
        least, most = self.dtype.bounds
        return int(value) if math.isfinite(value) and least <= int(value) <= most else None

    def text(self, show: Callable[[Dim], str] = d.show) -> str:
        """As Python, less the casts to floats."""
        if self.number is not None:
            return str(self.evaluate({})).removesuffix(".0")
        parts = [operand.text(show) for operand in self.operands]
        if self.formula is not None:
            if not self.names:
                return show(self.formula)
            texts = {name: f"({text})" for name, text in zip(self.names, parts, strict=True)}
            return d.show(self.formula, lambda symbol: texts.get(symbol) or show(symbol))
        if self.op == "Cast":
            source = self.operands[0]
            whole = source.dtype.is_integer or source.op in ("Floor", "Ceil", "Round")
            return parts[0] if self.dtype.is_float or whole else f"int({parts[0]})"
        if self.op == "Reciprocal":
            return f"1/{_bracketed(parts[0], '+-*/%')}"
        if self.op not in _SIGNS:
            return f"{self.op.lower()}({', '.join(parts)})"
        left, right = ("", "+-") if self.op in ("Add", "Sub") else ("+-", "+-*/%")
        text = _bracketed(parts[0], left) + _SIGNS[self.op] + _bracketed(parts[1], right)
        return f"int({text})" if self.op == "Div" and self.dtype.is_integer else text

    def to_dict(self) -> dict[str, Any]:
        data = {key: item for key, item in super().to_dict().items() if item not in (None, [])}
        if self.number is not None and not math.isfinite(self.number):
            data["number"] = str(self.number)  # JSON has no such numbers
        return data | {"dtype": str(self.dtype)}


def _bracketed(text: str, signs: str) -> str:
    depth, outside = 0, ""
    for character in text:
        depth += (character == "(") - (character == ")")
        outside += "" if depth else character
    return f"({text})" if " if " in outside or set(signs) & set(outside) else text


def operation(op: str, dtype: DType, *operands: Expression) -> Expression:
    if op == "Cast" and operands[0].dtype == dtype:
        return operands[0]
    return Expression(op, dtype, operands)


def formula(dim: Dim, meanings: Mapping[Symbol, Expression] | None = None) -> Expression:
    used = {name: x for name, x in (meanings or {}).items() if name in d.symbols_in(dim)}
    if dim in used:
        return used[dim]
    return Expression("Formula", INT64, tuple(used.values()), formula=dim, names=tuple(used))
