"""Dims as a table that the page evaluates. A formula that repeats is stored once."""

from __future__ import annotations

from typing import Any

from symshape.analysis.expression import Expression
from symshape.symbolic.dims import Dim, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.intervals import interval


class Formulas:
    """Each row is an operator of `sizes.js` and its arguments, which are earlier rows."""

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self._indices: dict[Dim, int] = {}

    def add(self, dim: Dim) -> int:
        if dim not in self._indices:
            row = self._row(dim)
            self._indices[dim] = len(self.rows)
            self.rows.append(row)
        return self._indices[dim]

    def steps(self, expression: Expression) -> dict[str, Any]:
        """Arithmetic that rounds, as a tree whose leaves may be rows."""
        return {
            "op": expression.op,
            "dtype": expression.dtype,
            "operands": list(map(self.steps, expression.operands)),
            "number": str(expression.number).replace("inf", "Infinity"),
            "formula": None if expression.formula is None else self.add(expression.formula),
            "names": [name.name for name in expression.names],
        }

    def _row(self, dim: Dim) -> list[Any]:
        if isinstance(dim, int):
            return ["Number", str(int(dim))]  # JSON's numbers stop being exact at 2**53
        if dim.is_Symbol:
            return ["Symbol", dim.name]
        args = arguments(dim)
        if dim.is_Pow:
            return ["Mul", *[self.add(args[0])] * int(args[1])]
        operator = type(dim).__name__
        if isinstance(dim, nodes.Min) and interval(dim)[0] >= 0:
            operator = "MinOfSizes"  # 0 as soon as any one argument is
        return [operator, *map(self.add, args)]
