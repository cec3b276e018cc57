"""A typed graph on one screen."""

from __future__ import annotations

import math
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from symshape.analysis.computed import ComputedSizes
from symshape.analysis.constraints import Constraint, constraint_rows, merge
from symshape.analysis.cost.bounds import DimBounds
from symshape.analysis.defaults import shaping_defaults
from symshape.analysis.expression import Expression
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
from symshape.analysis.words import in_words
from symshape.base.errors import LimitError
from symshape.base.wording import counted, printable, section, wrapped
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Binding, Graph, Node
from symshape.ir.requirements import Origin
from symshape.ir.types import (
    OptionalType,
    SequenceType,
    Shape,
    TensorType,
    Type,
    dims_in,
    show_type,
    symbols_of,
)
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.conditions import parts_of
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.intervals import interval
from symshape.symbolic.dims.polynomial import split_constant
from symshape.symbolic.magnitudes import LARGE

ShapeStatus = Literal["exact", "named", "unknown"]
Row = tuple[str, ...]
T = TypeVar("T")
_ROWS = 8  # items of one section, unless all are asked for
_DATA_ROWS = 4
_LONGEST_BOUND = 48  # characters; a longer one is shown as its greatest value


@dataclass(frozen=True, repr=False)
class TensorInfo(Result):
    """One value of the graph. `shape` is None for anything but a tensor of known rank.

    A `named` one is `computed` if the inputs' sizes settle it, with no data.
    """

    name: str
    type: str
    dtype: str
    shape: Shape | None
    status: ShapeStatus
    node: str | None
    op: str | None
    _type: Type = field(compare=False)
    computed: bool = False

    def __repr__(self) -> str:
        return printable(f"{self.name}: {self.type}")


@dataclass(frozen=True)
class DataSize(Result):
    """A size with no formula, from `low` to `high`; None is no bound.

    Only a run can tell it, unless it is `computed` from the inputs' sizes.
    """

    name: str
    node: str
    op: str
    low: Dim
    high: Dim | None
    computed: Expression | None = None
    _most: int | None = None  # the greatest that `high` can be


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
    defaults: tuple[TensorInfo, ...] = ()  # inputs that count as weights, and that shapes rest on

    def __repr__(self) -> str:
        return self._text()

    def _text(self, tensors: Sequence[TensorInfo] = (), whole: bool = False) -> str:
        """The summary, then a table of `tensors`. Long sections are cut unless it is `whole`."""
        most = None if whole else _ROWS
        from_sizes = [size for size in self.data_dependent if size.computed]
        from_data = [size for size in self.data_dependent if not size.computed]
        names = {d.symbol(size.name) for size in from_data}
        on_data = [item for item in self.requirements if d.symbols_in(item.condition) & names]
        on_sizes = [item for item in self.requirements if item not in on_data]
        inputs, outputs = (_grouped(side, most) for side in (self.inputs, self.outputs))
        used = {symbol.name for tensor in self.outputs for symbol in symbols_of(tensor._type)}
        required = {s.name for item in on_data[:_DATA_ROWS] for s in d.symbols_in(item.condition)}

        def cut(items: Sequence[T], limit: int = _ROWS) -> Sequence[T]:
            return items if whole or len(items) <= limit + 1 else items[:limit]

        def needed(sizes: Sequence[DataSize]) -> list[DataSize]:
            """All that the outputs and the requirements on show mention; others if few."""
            kept = [size for size in sizes if size.name in used | required]
            if whole or len(sizes) <= max(len(kept), _DATA_ROWS) + 1:
                return list(sizes)
            return kept or list(sizes[:_DATA_ROWS])

        def high(size: DataSize) -> Dim | None:
            long = size.high is not None and len(d.show(size.high)) > _LONGEST_BOUND
            hidden = d.symbols_in(size.high or 0) & names - {d.symbol(s.name) for s in data}
            return size._most if (long or hidden) and size._most and not whole else size.high

        data = needed(from_data)
        shorthand = Shorthand(
            [
                *(dim for _, type_ in (*cut(inputs), *cut(outputs)) for dim in dims_in(type_)),
                *(item.condition for item in (*cut(on_sizes), *cut(on_data, _DATA_ROWS))),
                *(high(size) or 0 for size in data),
                *(dim for tensor in tensors for dim in dims_in(tensor._type)),
            ]
        )
        show, definitions = shorthand.show, shorthand.definitions

        def part(
            title: str,
            items: Sequence[T],
            rows: Callable[[T], Iterable[Row]],
            shown: Sequence[T] | None = None,
        ) -> list[str]:
            shown = cut(items) if shown is None else shown
            lines = section(title, (row for item in shown for row in rows(item)))
            hidden = len(items) - len(shown)
            lines += [f"  and {hidden:,} more (see --all)"] * bool(hidden)
            return [piece for line in lines for piece in wrapped(line)]

        def typed(pair: tuple[str, Type]) -> list[Row]:
            return [(pair[0], show_type(pair[1], show))]

        def sourced(size: DataSize) -> list[Row]:
            low, top = show(size.low), high(size)
            bounds = f"at least {low}" if top is None else f"from {low} to {show(top)}"
            return [(size.name, bounds, str(Origin(size.node, size.op)))]

        def worked_out(size: DataSize) -> list[Row]:
            assert size.computed is not None
            return [(size.name, size.computed.text(show))]

        def brief(item: Constraint) -> list[Row]:
            return [(item._statement(show), str(item._requirement.origin))]

        def default(tensor: TensorInfo) -> list[Row]:
            flag = shlex.quote(f"{tensor.name}={','.join(map(str, tensor.shape or ()))}")
            return [(tensor.name, tensor.type, f"--input {flag} frees it")]

        lines = [
            *part("Inputs", inputs, typed),
            *part("Inputs whose defaults the shapes rest on", self.defaults, default),
            *part("Outputs", outputs, typed),
            *part("Valid sizes", [*self.dims.items()], lambda p: [(show(d.symbol(p[0])), p[1])]),
            *part("Requirements", on_sizes, lambda item: constraint_rows([item], show)),
            *part("Limits of symshape", self._limits, lambda limit: [(show(limit),)]),
            *part("Sizes computed in floats", from_sizes, worked_out, needed(from_sizes)),
            *part("Sizes that depend on data", from_data, sourced, data),
            *part("Requirements on the data", on_data, brief, cut(on_data, _DATA_ROWS)),
            *section(
                "Tensors", ((t.name, t.op or "input", show_type(t._type, show)) for t in tensors)
            ),
            *part("Where", definitions, lambda pair: [(" = ".join(pair),)], definitions),
            "",
            f"{counted(sum(self.counts.values()), 'tensor')}: "
            + ", ".join(f"{count:,} {status}" for status, count in self.counts.items()),
        ]
        if self.suggestion:
            flag = f"--assume {shlex.quote(d.show(self.suggestion.condition))}"
            lines.append(printable(f"  {flag} would simplify {self.suggestion.tensors:,} of them"))
        return "\n".join(lines[1:])


def _grouped(tensors: Sequence[TensorInfo], most: int | None) -> list[tuple[str, Type]]:
    """A row for each tensor; where there are many, as with a KV cache, one for each type."""
    if most is None or len(tensors) <= most:
        return [(tensor.name, tensor._type) for tensor in tensors]
    groups: dict[str, list[TensorInfo]] = {}
    for tensor in tensors:
        groups.setdefault(tensor.type, []).append(tensor)
    rows = []
    for first, *rest in groups.values():
        if len(rest) > 1:
            rows.append((f"{first.name} and {len(rest):,} more", first._type))
        else:
            rows += [(tensor.name, tensor._type) for tensor in (first, *rest)]
    return rows


def status_of(type_: Type, inputs: frozenset[Symbol]) -> ShapeStatus:
    element = type_.element if isinstance(type_, OptionalType) else type_
    if isinstance(element, SequenceType) and element.length == 0:  # no item, so no shape to know
        return "exact"
    if element.dtype == UNKNOWN_DTYPE or element.shape is None or None in element.shape:
        return "unknown"
    return "exact" if symbols_of(type_) <= inputs else "named"


def _info(
    name: str,
    type_: Type,
    origin: Origin | None,
    inputs: frozenset[Symbol],
    settled: Collection[Symbol] = (),
) -> TensorInfo:
    shape = type_.shape if isinstance(type_, TensorType) else None
    node, op = origin[:2] if origin else (None, None)
    status = status_of(type_, inputs)
    is_computed = status == "named" and all(s in settled for s in symbols_of(type_) - inputs)
    return TensorInfo(
        name, str(type_), str(type_.dtype), shape, status, node, op, type_, is_computed
    )


def tensors_of(graph: Graph) -> list[TensorInfo]:
    """The inputs, then each named result of a node, in run order. Constants are among them."""
    symbols = frozenset(graph.input_symbols())
    settled = ComputedSizes(graph).expressions
    names = dict(zip(reversed(graph.outputs), reversed(graph.output_names), strict=True))
    return [
        *(_info(v.name, v.declared or v.type, None, symbols) for v in graph.inputs),
        *(
            _info(name, value.type, node.origin, symbols, settled)
            for node in graph.walk()
            for value in node.outputs
            if (name := value.name or names.get(value))
        ),
    ]


def computed(tensors: Iterable[TensorInfo]) -> list[TensorInfo]:
    return [tensor for tensor in tensors if tensor.op not in (None, "Constant")]


def summarize(graph: Graph, tensors: Sequence[TensorInfo]) -> Summary:
    symbols = graph.input_symbols()
    sizes, bound = ComputedSizes(graph), bindings(graph)
    constraints = merge([*obligations_of(graph), *sizes.obligations], DataBounds(graph).on)
    ends = DimBounds([binding for _, binding in bound.values()])

    def described(symbol: Symbol, node: Node, binding: Binding) -> DataSize:
        most = math.inf
        with suppress(LimitError):
            most = interval(ends.upper(symbol))[1]
        return DataSize(
            symbol.name,
            *node.origin[:2],
            binding.low,
            binding.high,
            sizes.expressions.get(symbol),
            most if isinstance(most, int) else None,
        )

    origins = {value: node.origin for node in graph.nodes for value in node.outputs}
    results = computed(tensors)
    counts = Counter(tensor.status for tensor in results)
    return Summary(
        tuple(tensors[: len(graph.inputs)]),
        tuple(
            _info(name, value.type, origins.get(value), frozenset(symbols), sizes.expressions)
            for name, value in zip(graph.output_names, graph.outputs, strict=True)
        ),
        {symbol.name: in_words(symbol, constraints, symbols, sizes.behind) for symbol in symbols},
        tuple(constraints),
        tuple(described(symbol, *pair) for symbol, pair in bound.items()),
        {status: counts[status] for status in ("exact", "named", "unknown")},
        suggest((tensor._type for tensor in results), symbols, conditions_of(graph)),
        _limits_within_reach(graph, symbols),
        tuple(_info(*pair, None, frozenset()) for pair in shaping_defaults(graph).items()),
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
