"""The graph that users hold."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeAlias, cast

from symshape.base import limits
from symshape.base.errors import Error, LimitError, ShapeError
from symshape.dsl.arguments import DTypeLike, as_declared, as_dtype, listed
from symshape.dsl.draft import Draft, known_symbols
from symshape.dsl.functions.create import asarray
from symshape.dsl.inlining import call_graph
from symshape.dsl.node import Node
from symshape.dsl.sizes import Sizes
from symshape.dsl.value import Operand, Value
from symshape.infer import infer
from symshape.ir import graph as ir
from symshape.ir.text import print_graph
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol

DeclaredShape: TypeAlias = Sequence[Dim | str | None]


def dims(names: str) -> tuple[Symbol, ...]:
    """A symbolic size for each name, separated by spaces or commas. One name is one size."""
    words = names.replace(",", " ").split() if isinstance(names, str) else []
    if not words:
        raise Error(f'dims needs names, as in dims("batch seq"), not {names!r}')
    for word in words:
        if not word.isidentifier():
            raise Error(f"{word!r} cannot name a size: use letters, digits and underscores")
    return cast(tuple[Symbol, ...], Sizes.of(map(d.symbol, words)))


class Graph:
    """A tensor program: built in Python, or loaded from a file."""

    def __init__(self, name: str = "main") -> None:
        self._draft: Draft | None = Draft(str(name))
        self._given: ir.Graph | None = None  # as it was loaded, until the user adds to it

    @property
    def _ir(self) -> ir.Graph:
        return self._given or self._typed.finished()

    @property
    def _typed(self) -> Draft:
        if self._draft is None:
            self._draft = Draft.continuing(infer(self._ir))
        return self._draft

    @property
    def inputs(self) -> Mapping[str, Value]:
        """The inputs by name, in order."""
        draft = self._typed
        return MappingProxyType({x.name: Value(draft, x) for x in draft.graph.inputs})

    @property
    def outputs(self) -> Mapping[str, Value]:
        """The outputs by name, in order."""
        draft = self._typed
        named = zip(draft.graph.output_names, draft.graph.outputs, strict=True)
        return MappingProxyType({name: Value(draft, x) for name, x in named})

    @property
    def nodes(self) -> list[Node[Value]]:
        """The nodes in the order in which they run. Each has its own `bodies`."""
        draft = self._typed
        return [Node(draft, node, Value) for node in draft.graph.nodes]

    def input(self, name: str, shape: DeclaredShape, dtype: DTypeLike = "float32") -> Value:
        """Add an input. Its sizes are integers, dims, text such as "2 * n", or None for any."""
        draft = self._typed
        _check_name(name, "input", [x.name for x in draft.graph.inputs])
        type_ = TensorType(as_dtype(dtype), _declared(draft, name, shape))
        if type_.rank > limits.RANK:
            raise LimitError(f"the rank of {name!r} is above the limit of {limits.RANK}")
        if any(d.ge(dim, 0) is False for dim in type_.dims):
            raise ShapeError(f"the input {name!r} has a negative size: {type_}")
        bound = {binding.symbol for node in draft.graph.nodes for binding in node.binds}
        if taken := bound.intersection(s for dim in type_.dims for s in d.symbols_in(dim)):
            raise ShapeError(
                f"the size {min(taken, key=str)} depends on data; no input can have it"
            )
        self._given = None
        return Value(draft, draft.input(name, type_))

    def output(self, value: Operand, name: str | None = None) -> None:
        """Add an output. Without a name, the first is `output0`."""
        draft = self._typed
        name = f"output{len(draft.graph.outputs)}" if name is None else name
        _check_name(name, "output", draft.graph.output_names)
        handle = value if isinstance(value, Value) else asarray(value)
        with draft.all_or_nothing():
            result = draft.adopt(handle._draft, handle._ir)
        if result not in (*draft.graph.inputs, *draft.graph.outputs):
            result.name = name
        self._given = None
        draft.output(result, name)

    def __call__(self, /, *operands: Operand, **named: Operand) -> Any:
        """Add a copy of this graph to the one being traced. It gives one value, or a tuple."""
        results = call_graph(self._ir, operands, named)
        return results[0] if len(results) == 1 else tuple(results)

    def __str__(self) -> str:
        return print_graph(self._ir, elide=True)

    def __repr__(self) -> str:
        graph = self._given or self._typed.graph
        inputs = ", ".join(f"{x.name}: {x.declared or x.type}" for x in graph.inputs)
        outputs = ", ".join(graph.output_names)
        return f"<Graph {graph.name}({inputs}) -> ({outputs}), {len(graph.nodes)} nodes>"


def _declared(draft: Draft, name: str, shape: Any) -> tuple[Dim, ...]:
    """A size of None is named after its input and its axis, as in `x_0`."""
    if shape is None:
        raise Error(f"the shape of {name!r} must have a size for each axis, as [None, 3] has")
    sizes = list(map(as_declared, listed(shape)))

    def unnamed(axis: int) -> Dim:
        taken = known_symbols(draft.graph).union(*(d.symbols_in(size or 0) for size in sizes))
        stem = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        while (symbol := d.symbol(f"{stem}_{axis}")) in taken:
            stem += "_"
        return symbol

    return tuple(unnamed(axis) if size is None else size for axis, size in enumerate(sizes))


def _check_name(name: Any, kind: str, taken: Sequence[str]) -> None:
    if not isinstance(name, str) or not name:
        raise Error(f"the name of an {kind} must be a non-empty string, not {name!r}")
    if name in taken:
        raise Error(f"there is already an {kind} named {name!r}")


def wrap(graph: ir.Graph) -> Graph:
    """The user's handle on an IR graph, which may be untyped."""
    handle = Graph()
    handle._draft, handle._given = None, graph
    return handle


def unwrap(graph: Graph) -> ir.Graph:
    """The IR of a graph. Pass it through `infer` before trusting its types."""
    if not isinstance(graph, Graph):
        raise Error(f"expected a Graph, built in Python or from load(), not {graph!r:.60}")
    return graph._ir
