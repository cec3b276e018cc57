"""A typed graph on one screen."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from symshape.analysis.constraints import Constraint, constraint_rows, in_words, merge
from symshape.analysis.obligations import (
    DataBounds,
    bindings,
    conditions_of,
    obligations_of,
    own_limits,
)
from symshape.analysis.results import Result
from symshape.analysis.shorthand import Shorthand
from symshape.analysis.suggestion import Suggestion, suggest
from symshape.base.wording import counted, printable, section
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Graph
from symshape.ir.requirements import Origin
from symshape.ir.types import OptionalType, Shape, TensorType, Type, dims_in, show_type, symbols_of
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.conditions import parts_of
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import split_constant
from symshape.symbolic.magnitudes import LARGE

ShapeStatus = Literal["exact", "named", "unknown"]
Row = tuple[str, ...]
T = TypeVar("T")
_ROWS = 8  # items of one section, unless all are asked for


@dataclass(frozen=True, repr=False)
class TensorInfo(Result):
    """One value of the graph. `shape` is None for anything but a tensor of known rank."""

    name: str
    type: str
    dtype: str
    shape: Shape | None
    status: ShapeStatus
    node: str | None
    op: str | None
    _type: Type = field(compare=False)

    def __repr__(self) -> str:
        return printable(f"{self.name}: {self.type}")


@dataclass(frozen=True)
class DataSize(Result):
    """A size that only a run can tell, from `low` to `high`; None is no bound."""

    name: str
    node: str
    op: str
    low: Dim
    high: Dim | None


@dataclass(frozen=True, repr=False)
class Summary(Result):
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    dims: Mapping[str, str]
    requirements: tuple[Constraint, ...]
    data_dependent: tuple[DataSize, ...]
    counts: Mapping[str, int]
    suggestion: Suggestion | None
    _limits: tuple[Cond, ...] = ()  # symshape's own, on the inputs' sizes

    def __repr__(self) -> str:
        return self._text()

    def _text(self, tensors: Sequence[TensorInfo] = (), whole: bool = False) -> str:
        """The summary, then a table of `tensors`. Long sections are cut unless it is `whole`."""
        most = None if whole else _ROWS
        names = {d.symbol(size.name) for size in self.data_dependent}
        on_data = [item for item in self.requirements if d.symbols_in(item.condition) & names]
        on_sizes = [item for item in self.requirements if item not in on_data]
        inputs, outputs = (_grouped(side, most) for side in (self.inputs, self.outputs))
        data = self.data_dependent[:most]
        shorthand = Shorthand(
            [
                *(dim for _, type_ in (*inputs[:most], *outputs[:most]) for dim in dims_in(type_)),
                *(dim for tensor in tensors for dim in dims_in(tensor._type)),
                *(item.condition for item in (*on_sizes[:most], *on_data[:most])),
                *(size.high for size in data if size.high is not None),
            ]
        )
        show = shorthand.show

        def part(title: str, items: Sequence[T], rows: Callable[[T], Iterable[Row]]) -> list[str]:
            lines = section(title, (row for item in items[:most] for row in rows(item)))
            hidden = len(items) - len(items[:most])
            return lines + [f"  and {hidden:,} more (see --all)"] * bool(hidden)

        def typed(pair: tuple[str, Type]) -> list[Row]:
            return [(pair[0], show_type(pair[1], show))]

        def sourced(size: DataSize) -> list[Row]:
            return [(size.name, _range(size, show), str(Origin(size.node, size.op)))]

        def brief(item: Constraint) -> list[Row]:
            return [(item._statement(show), str(item._requirement.origin))]

        lines = [
            *part("Inputs", inputs, typed),
            *part("Outputs", outputs, typed),
            *part("Valid sizes", list(self.dims.items()), lambda pair: [pair]),
            *part("Requirements", on_sizes, lambda item: constraint_rows([item], show)),
            *part("Limits of symshape", self._limits, lambda limit: [(show(limit),)]),
            *part("Sizes that depend on data", self.data_dependent, sourced),
            *part("Requirements on the data", on_data, brief),
            *section(
                "Tensors", ((t.name, t.op or "input", show_type(t._type, show)) for t in tensors)
            ),
            *section("Where", ((f"{name} = {text}",) for name, text in shorthand.definitions)),
            "",
            f"{counted(sum(self.counts.values()), 'tensor')}: "
            + ", ".join(f"{count:,} {status}" for status, count in self.counts.items()),
        ]
        if self.suggestion:
            flag = f"--assume {shlex.quote(d.show(self.suggestion.condition))}"
            lines.append(printable(f"  {flag} would simplify {self.suggestion.tensors:,} of them"))
        return "\n".join(lines[1:])


def _range(size: DataSize, show: Callable[[Dim], str]) -> str:
    if size.high is None:
        return f"at least {show(size.low)}"
    return f"from {show(size.low)} to {show(size.high)}"


def _grouped(tensors: Sequence[TensorInfo], most: int | None) -> list[tuple[str, Type]]:
    """A row for each tensor; where there are many, as with a KV cache, one for each type."""
    if most is None or len(tensors) <= most:
        return [(tensor.name, tensor._type) for tensor in tensors]
    groups: dict[str, list[TensorInfo]] = {}
    for tensor in tensors:
        groups.setdefault(tensor.type, []).append(tensor)
    return [
        (f"{first.name} and {len(rest):,} more" if rest else first.name, first._type)
        for first, *rest in groups.values()
    ]


def status_of(type_: Type, inputs: frozenset[Symbol]) -> ShapeStatus:
    element = type_.element if isinstance(type_, OptionalType) else type_
    if element.dtype == UNKNOWN_DTYPE or element.shape is None or None in element.shape:
        return "unknown"
    return "exact" if symbols_of(type_) <= inputs else "named"


def _info(name: str, type_: Type, origin: Origin | None, inputs: frozenset[Symbol]) -> TensorInfo:
    shape = type_.shape if isinstance(type_, TensorType) else None
    node, op = origin[:2] if origin else (None, None)
    return TensorInfo(
        name, str(type_), str(type_.dtype), shape, status_of(type_, inputs), node, op, type_
    )


def tensors_of(graph: Graph) -> list[TensorInfo]:
    """The inputs, then each named result of a node, in run order. Constants are among them."""
    symbols = frozenset(graph.input_symbols())
    names = dict(zip(reversed(graph.outputs), reversed(graph.output_names), strict=True))
    return [
        *(_info(v.name, v.declared or v.type, None, symbols) for v in graph.inputs),
        *(
            _info(name, value.type, node.origin, symbols)
            for node in graph.walk()
            for value in node.outputs
            if (name := value.name or names.get(value))
        ),
    ]


def computed(tensors: Iterable[TensorInfo]) -> list[TensorInfo]:
    return [tensor for tensor in tensors if tensor.op not in (None, "Constant")]


def summarize(graph: Graph, tensors: Sequence[TensorInfo]) -> Summary:
    symbols = graph.input_symbols()
    constraints = merge(obligations_of(graph), DataBounds(graph).on)
    origins = {value: node.origin for node in graph.nodes for value in node.outputs}
    results = computed(tensors)
    counts = Counter(tensor.status for tensor in results)
    return Summary(
        tuple(tensors[: len(graph.inputs)]),
        tuple(
            _info(name, value.type, origins.get(value), frozenset(symbols))
            for name, value in zip(graph.output_names, graph.outputs, strict=True)
        ),
        {symbol.name: in_words(symbol, constraints, symbols) for symbol in symbols},
        tuple(constraints),
        tuple(
            DataSize(symbol.name, node.origin.name, node.origin.op, binding.low, binding.high)
            for symbol, (node, binding) in bindings(graph).items()
        ),
        {status: counts[status] for status in ("exact", "named", "unknown")},
        suggest((tensor._type for tensor in results), symbols, conditions_of(graph)),
        _limits_within_reach(graph, symbols),
    )


def _limits_within_reach(graph: Graph, inputs: Sequence[Symbol]) -> tuple[Cond, ...]:
    """The tightest of symshape's own limits on the inputs, but for those that few could meet."""
    limits = (
        part for obligation in own_limits(graph) for part in parts_of(nodes.All, obligation.overall)
    )
    rooms: dict[Dim, int] = {}
    for limit in limits:
        if isinstance(limit, nodes.NonNegative) and d.symbols_in(limit).issubset(inputs):
            taken, room = split_constant(arguments(limit)[0])
            rooms[taken] = min(room, rooms.get(taken, room))
    return tuple(d.ge(d.add(taken, room), 0) for taken, room in rooms.items() if room < LARGE)
