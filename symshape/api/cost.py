"""`Cost`: what a model needs in arithmetic and memory, as formulas of its sizes."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from symshape.analysis.computed import ComputedSizes
from symshape.analysis.cost import fit, peaks
from symshape.analysis.cost.bounds import DimBounds
from symshape.analysis.cost.tally import OpCost, requirements_of, tally
from symshape.analysis.cost.text import cost_text, show_growth
from symshape.analysis.results import preformatted
from symshape.base.errors import Error, ShapeError
from symshape.base.wording import listed, unknown_name
from symshape.ir.graph import Graph
from symshape.ir.requirements import Requirement
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.conditions import parts_of
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import linear_in

_ROUNDED = "The formula for peak memory is an upper bound, to keep it short; numbers are exact."
_NOT_EMPTY = "The formula for peak memory is for sizes of at least 1."


class Cost:
    """The cost of a model as it is written. Each figure is an `int`, or a formula in the dims."""

    def __init__(
        self,
        by_op: Mapping[str, OpCost],
        live: Sequence[Dim],
        notes: Sequence[str],
        requirements: Sequence[Requirement],
        inputs: Sequence[Symbol],
        sizes: Mapping[Symbol, int],
        computed: ComputedSizes,
    ) -> None:
        self._computed = computed
        self._by_op, self._live, self._notes = dict(by_op), live, tuple(notes)
        self._requirements, self._inputs, self._sizes = requirements, inputs, sizes

    @cached_property
    def _peaks(self) -> tuple[list[Dim], bool]:
        return peaks.shortlist(self._live)

    @property
    def flops(self) -> Dim:
        """The arithmetic of one run. A multiply-add counts as two."""
        return d.total(op.flops for op in self._by_op.values())

    @property
    def parameter_bytes(self) -> int:
        """The bytes of the weights and of the other constants."""
        return sum(op.parameter_bytes for op in self._by_op.values())

    @property
    def peak_bytes(self) -> Dim:
        """The most bytes of inputs, activations and outputs that are live at one time."""
        return peaks.greatest(self._peaks[0])

    @property
    def by_op(self) -> Mapping[str, OpCost]:
        """`nodes`, `flops`, `parameter_bytes` and `result_bytes` for each op type."""
        return MappingProxyType(self._by_op)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the figures leave out or only bound. Empty where they are exact."""
        return self._notes if self._peaks[1] else (*self._notes, _ROUNDED)

    def at(self, sizes: Mapping[str, int]) -> Cost:
        """The cost with some dims fixed. A `ShapeError` if the model rejects those sizes."""
        if not sizes:
            return self
        fixed = {self._symbol(name): _checked(name, size) for name, size in sizes.items()}
        fixed = everything = self._computed.at({**self._sizes, **fixed})
        for requirement in self._requirements:
            if d.substitute(requirement.condition, everything) is False:
                raise requirement.violation(everything)
        by_op = {
            name: op._replace(
                flops=d.substitute(op.flops, fixed),
                result_bytes=d.substitute(op.result_bytes, fixed),
            )
            for name, op in self._by_op.items()
        }
        live = peaks.simplified(d.substitute(dim, fixed) for dim in self._live)
        return Cost(
            by_op, live, self._notes, self._requirements, self._inputs, everything, self._computed
        )

    def fit(self, dim: str, memory: int | str) -> int | None:
        """The largest valid size of `dim` at which parameters and peak memory fit in `memory`.

        `memory` is bytes, or text such as "2GiB". The result is None if nothing limits the size.
        """
        symbol, budget = self._symbol(dim), fit.parse_bytes(memory)
        valid = [d.substitute(r.condition, self._sizes) for r in self._requirements]
        bounds = DimBounds(self._computed.bindings)  # a range of sizes has no one computed value
        lives = (d.substitute(bounds.upper(live), self._sizes) for live in self._live)
        fits = [d.le(d.add(live, self.parameter_bytes), budget) for live in lives]
        free = set(self._free()) - {symbol}
        while solution := next(_solutions(valid, free), None):
            free -= solution.keys()
            valid += [d.ge(value, 0) for value in solution.values()]
            valid, fits = ([d.substitute(c, solution) for c in group] for group in (valid, fits))
        linked = [*fits, *(c for c in valid if symbol in d.symbols_in(c))]
        if missing := sorted(free & frozenset().union(*map(d.symbols_in, linked)), key=str):
            names = listed([repr(s.name) for s in missing])
            raise Error(f"to fit {symbol.name!r}, first give a size to {names}")
        size = fit.largest(symbol, [*dict.fromkeys(fits + valid)])
        if size is None:
            raise ShapeError(
                f"no valid size of {symbol.name!r} fits in {budget:,} bytes; "
                f"the parameters alone take {self.parameter_bytes:,}"
            )
        return None if size > fit.LARGEST // 2 else size

    def to_dict(self) -> dict[str, Any]:
        """The same as JSON data. A figure is an integer, or the text of a formula."""
        return {
            "flops": _plain(self.flops),
            "parameter_bytes": self.parameter_bytes,
            "peak_bytes": _plain(self.peak_bytes),
            "by_op": {
                name: {field: _plain(figure) for field, figure in op._asdict().items()}
                for name, op in self._by_op.items()
            },
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        required = (r.condition for r in self._requirements if r.kind != "exactness")
        likely = peaks.when_not_empty(self._live, [d.substitute(c, self._sizes) for c in required])
        shown, exact = peaks.shortlist(likely)
        notes = [*self._notes, *[_NOT_EMPTY] * (len(likely) < len(self._live))]
        notes += [
            f"{symbol} is computed in floats: {expression.text()}."
            for symbol, expression in self._computed.expressions.items()
            if symbol in self._free()
        ]
        return cost_text(self._by_op, shown, notes if exact else [*notes, _ROUNDED])

    def _repr_html_(self) -> str:
        return preformatted(str(self))

    def _free(self) -> list[Symbol]:
        """The dims of the inputs, and those from data that have no bound, less the fixed ones."""
        figures = [*self._live, *(op.flops for op in self._by_op.values())]
        used = sorted(frozenset().union(*map(d.symbols_in, figures)), key=str)
        return [s for s in dict.fromkeys([*self._inputs, *used]) if s not in self._sizes]

    def _symbol(self, name: str) -> Symbol:
        free = self._free()
        spellings = {alias: symbol for symbol, alias in d.aliases(free).items()}
        spellings |= {symbol.name: symbol for symbol in free}
        if str(name) not in spellings:
            raise unknown_name("dim", str(name), [symbol.name for symbol in free])
        return spellings[str(name)]


def cost(typed: Graph) -> Cost:
    computed = ComputedSizes(typed)
    counted = tally(typed, exact=computed.expressions)
    requirements = list(requirements_of(typed))
    return Cost(
        counted.by_op,
        counted.peaks,
        counted.notes,
        requirements,
        typed.input_symbols(),
        {},
        computed,
    )


def _plain(figure: Dim) -> int | str:
    return figure if isinstance(figure, int) else show_growth(figure)


def _checked(name: str, size: object) -> int:
    if not isinstance(size, numbers.Integral) or not 0 <= int(size) <= fit.LARGEST:
        raise Error(f"the size of {str(name)!r} must be an integer from 0 to 2**63 - 1")
    return int(size)


def _solutions(conditions: Sequence[Cond], free: set[Symbol]) -> Iterator[dict[Symbol, Dim]]:
    """The free dims that an equality settles, such as `total` in `total == past + seq`."""
    for part in (part for condition in conditions for part in parts_of(nodes.All, condition)):
        if isinstance(part, nodes.IsZero):
            for symbol in sorted(free & d.symbols_in(part), key=str):
                slope, rest = linear_in(arguments(part)[0], symbol) or (0, 0)
                if slope in (1, -1) and symbol not in d.symbols_in(rest):
                    yield {symbol: d.mul(-slope, rest)}
