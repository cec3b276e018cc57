"""The Python emitter: a module that binds sizes, checks requirements and calls kernels.

It is the whole of the `numpy` back end. For the others it is the host program, in which a `Call`
node stands for a stretch of their kernels.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from symshape.infer import contents
from symshape.ir import dims as d
from symshape.ir.dims import Cond, Dim, Symbol
from symshape.ir.dims.polynomial import linear_in
from symshape.ir.errors import Error
from symshape.ir.graph import Binding, Dims, Graph, Node, Value
from symshape.ir.ops import OPS
from symshape.ir.requirements import Origin, Requirement
from symshape.ir.types import NARROW_DTYPES, OptionalType, SequenceType, Tensor, TensorType
from symshape.lower.names import Identifiers
from symshape.runtime.inputs import Input
from symshape.runtime.kernels.registry import KERNELS, attribute_name
from symshape.runtime.program import Module

CALL = "Call"  # attributes: `index` into the module's calls, and the `sizes` that it takes
_HEADER = '''"""Emitted by symshape. The loader provides these names:

ops         the NumPy kernel of each op
constants   the weights
calls       stretches of compiled kernels
skipped     stands for a result that is empty, or that only empty results need
mismatched  the error for an input of the wrong shape
violated    the error for a broken requirement
"""

import numpy as np
from numpy import inf, nan
'''
_PROVIDED = ("ops", "constants", "calls", "skipped", "mismatched", "violated", "np", "inf", "nan")
_LONGEST_LITERAL = 8


def check_kernels(graph: Graph) -> None:
    """Name everything that cannot run, in one message."""
    nodes = [node for node in graph.walk() if node.op not in (CALL, "Fused")]
    values = [*graph.inputs, *(value for node in nodes for value in node.outputs)]
    lacking = {
        "no kernel for the ops": sorted({node.op for node in nodes} - KERNELS.keys()),
        "NumPy lacks the dtypes": sorted({value.dtype for value in values} & NARROW_DTYPES.keys()),
    }
    if found := [
        f"{what} {', '.join(map(repr, names))}" for what, names in lacking.items() if names
    ]:
        raise Error(f"cannot compile: {'; '.join(found)}")


def emit_python(graph: Graph, runs_if: Mapping[Node, Cond]) -> Module:
    """`runs_if` is when each node has to run: see `demand`."""
    check_kernels(graph)
    return _Emitter(runs_if).module_for(graph)


def _tuple(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' if len(listed) == 1 else ''})"


class _Emitter:
    def __init__(self, runs_if: Mapping[Node, Cond]) -> None:
        self.runs_if = runs_if
        self.module = Module()
        self.identifiers = Identifiers([*_PROVIDED, "run"])
        self.names: dict[Value, str] = {}
        self.symbols: dict[Symbol, str] = {}
        self.definitions: list[str] = []
        self.lines: list[tuple[str, Origin | None]] = []
        self.indent = 0

    def module_for(self, graph: Graph) -> Module:
        module = self.module
        module.inputs = [Input(value.name, value.declared or value.type) for value in graph.inputs]
        module.output_names = list(graph.output_names)
        for symbol in graph.input_symbols():
            self.symbol(symbol)
        self.function("run", graph, module.inputs)
        head = [*_HEADER.splitlines(), "", *self.definitions, "", ""]
        module.source = "\n".join([*head, *(text for text, _ in self.lines), ""])
        numbered = enumerate(self.lines, start=len(head) + 1)
        module.origins = {number: origin for number, (_, origin) in numbered if origin}
        module.symbols = {name: symbol for symbol, name in self.symbols.items()}
        return module

    def line(self, text: str, origin: Origin | None = None) -> None:
        self.lines.append(("    " * self.indent + text, origin))

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(opening)
        self.indent += 1
        yield
        self.indent -= 1

    def symbol(self, symbol: Symbol) -> str:
        if symbol not in self.symbols:
            self.symbols[symbol] = self.identifiers.new(symbol.name)
        return self.symbols[symbol]

    def dim(self, dim: Dim) -> str:
        return d.show(dim, self.symbol, never_fails=True)

    def name(self, value: Value | None, hint: str = "") -> str:
        if value is None:
            return "None"
        if value not in self.names:
            self.names[value] = self.identifiers.new(value.name or hint.lower())
        return self.names[value]

    def function(self, name: str, graph: Graph, inputs: Sequence[Input] = ()) -> None:
        checks = graph.checks()
        with self.block(f"def {name}({', '.join(map(self.name, graph.inputs))}):"):
            self.bind_inputs(graph, inputs)
            self.bind(graph.binds, graph.inputs)
            self.check(checks[None])
            self.nodes(graph, checks)
            self.line(f"return {_tuple(map(self.name, graph.outputs))}")

    def bind_inputs(self, graph: Graph, inputs: Sequence[Input]) -> None:
        if not inputs:
            return
        shaped = [
            (index, self.name(value), type_.shape)
            for index, (value, (_, type_)) in enumerate(zip(graph.inputs, inputs, strict=True))
            if isinstance(type_, TensorType) and type_.shape
        ]
        sizes = [
            (x, f"{name}.shape[{i}]") for _, name, shape in shaped for i, x in enumerate(shape)
        ]
        unbound = set(graph.input_symbols())
        for dim, size in sorted(sizes, key=lambda pair: d.size(pair[0])):
            if len(missing := d.symbols_in(dim) & unbound) == 1:
                (symbol,) = missing
                slope, rest = linear_in(dim, symbol) or (0, 0)
                if isinstance(slope, int) and slope and symbol not in d.symbols_in(rest):
                    solved = (
                        size if dim == symbol else f"max(({size} - ({self.dim(rest)}))//{slope}, 0)"
                    )
                    self.line(f"{self.symbol(symbol)} = {solved}")
                    unbound.remove(symbol)
        if unbound:
            raise Error(f"no input's shape tells the size of {min(map(d.show, unbound))}")
        for index, name, shape in shaped:
            with self.block(f"if {name}.shape != {_tuple(map(self.dim, shape))}:"):
                self.line(f"raise mismatched({index}, {name}, locals())")

    def bind(self, binds: Iterable[Binding], values: Sequence[Value]) -> None:
        for symbol, index, axis, _, _ in binds:
            name = self.name(values[index])
            size = f"{name}.item()" if axis is None else f"{name}.shape[{axis}]"
            self.line(f"{self.symbol(symbol)} = {size}")

    def check(self, requirements: Iterable[Requirement]) -> None:
        for requirement in requirements:
            with self.block(f"if not ({self.dim(requirement.condition)}):"):
                self.line(f"raise violated({len(self.module.requirements)}, locals())")
            self.module.requirements.append(requirement)

    def nodes(self, graph: Graph, checks: Mapping[Node | None, list[Requirement]]) -> None:
        work = []
        for node in graph.nodes:
            if node.op == "Constant":
                self.definitions.append(
                    f"{self.name(node.output, 'c')} = {self.literal(node.attrs['value'])}"
                )
            else:
                work.append(node)
        last_use = {value: node for node in work for value in (*node.outputs, *node.reads())}
        for value in graph.outputs:
            last_use.pop(value, None)
        owned = {value for node in work for value in node.outputs}

        def group_of(node: Node) -> tuple[Cond, Node | None]:
            return self.runs_if.get(node, True), node if node.binds else None

        def run(nodes: Iterable[Node]) -> None:
            for node in nodes:
                self.node(node)
                self.bind(node.binds, node.outputs)
                ended = (v for v in dict.fromkeys(node.reads()) if last_use.get(v) is node)
                if dead := [v for v in ended if v in owned and not contents.is_small(v.shape)]:
                    self.line(f"del {', '.join(map(self.name, dead))}")

        for (condition, binder), nodes in itertools.groupby(work, group_of):
            group = dict.fromkeys(nodes)
            made = [value for node in group for value in node.outputs]
            lasting = [value for value in made if last_use.get(value) not in group]
            binds = binder.binds if binder else ()
            if condition is True:
                run(group)
            elif condition is False:
                self.skip(binds, lasting)
            else:
                with self.block(f"if {self.dim(condition)}:"):
                    run(group)
                if binds or lasting:
                    with self.block("else:"):
                        self.skip(binds, lasting)
            self.check(checks.get(binder, ()) if binder else ())

    def skip(self, binds: Iterable[Binding], values: Iterable[Value]) -> None:
        for binding in binds:
            self.line(f"{self.symbol(binding.symbol)} = 0")
        for value in values:
            stand_in = "None"
            if value.shape is not None and value.dtype != "?":
                stand_in = f"skipped({_tuple(map(self.dim, value.shape))}, {value.dtype!r})"
            self.line(f"{self.name(value)} = {stand_in}")

    def node(self, node: Node) -> None:
        arguments = list(map(self.name, node.inputs))
        results = [self.name(value, node.op) for value in node.outputs]
        if node.op == CALL:
            arguments += map(self.dim, node.attrs["sizes"])
            self.line(f"{_tuple(results)} = calls[{node.attrs['index']}]({', '.join(arguments)})")
            return
        bodies = {key: self.identifiers.new(key) for key in node.bodies}
        for key, body in node.bodies.items():
            self.function(bodies[key], body)
        if node.op == "Fused":
            self.line(f"{_tuple(results)} = {bodies['body']}()")
            return
        op = OPS[node.op]
        for key, attribute in node.attrs.items():
            if attribute != op.attributes[key].default:
                arguments.append(f"{key}={self.literal(attribute)}")
        arguments += (f"{key}={name}" for key, name in bodies.items())
        if KERNELS[node.op].counts_results:
            arguments.append(f"results={len(results)}")
        several = len(op.results) > 1 or op.results[0].variadic
        targets = ", ".join([*results, "*_"] if several else results)
        call = f"ops.{attribute_name(node.op)}({', '.join(arguments)})"
        self.line(f"{targets} = {call}", node.origin)

    def literal(self, attribute: Any) -> str:
        if isinstance(attribute, Dims):
            return _tuple(map(self.dim, attribute))
        if isinstance(attribute, TensorType | SequenceType | OptionalType):
            return "None"  # a type guides inference only
        if not isinstance(attribute, Tensor):
            return ascii(attribute)
        if 0 < attribute.size <= _LONGEST_LITERAL and attribute.array.dtype.kind in "biuf":
            return f"np.array({attribute.array.tolist()}, np.{attribute.dtype})"
        self.module.constants.append(attribute.array)
        return f"constants[{len(self.module.constants) - 1}]"
