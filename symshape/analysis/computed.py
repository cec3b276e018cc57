"""Sizes that follow from the inputs' sizes alone, through float rounding that no formula states."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symshape.analysis.expression import OPERATIONS, Expression, formula, operation
from symshape.analysis.obligations import Obligation
from symshape.base.errors import Error
from symshape.infer.builder import Builder
from symshape.infer.elements import contents
from symshape.ir.dtypes import FLOAT32, INT64
from symshape.ir.graph import Binding, Graph, Node, Value
from symshape.ir.ops import OPS, Trait, data_operands, has_trait, static_operands
from symshape.ir.types import Array, TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol

_LONGEST = 200  # operations in one expression; a longer one counts as data
_EXTREMES = {"ReduceMin": "Min", "ReduceMax": "Max"}


class ComputedSizes:
    """Those of a typed graph's main nodes. `obligations` are what their nodes require of them."""

    def __init__(self, graph: Graph) -> None:
        self.expressions: dict[Symbol, Expression] = {}
        self.bindings: list[Binding] = []
        self.obligations: list[Obligation] = []
        self.sources: dict[Symbol, frozenset[Symbol]] = {}  # the inputs' dims behind each
        self._inputs = frozenset(graph.input_symbols())
        self._elements: dict[Value, Array] = {}
        last = max((index for index, node in enumerate(graph.nodes) if node.binds), default=-1)
        for node in graph.nodes[: last + 1]:
            if node.binds and not node.bodies:
                self._bind(node)
                self.bindings += (b for b in node.binds if b.symbol in self.expressions)
            elif len(node.outputs) == 1 and (found := self._results(node)) is not None:
                self._elements[node.output] = np.asarray(found, object).reshape(node.output.dims)

    def at(self, sizes: Mapping[Symbol, int]) -> dict[Symbol, int]:
        """`sizes`, and each computed size that they settle."""
        known = dict(sizes)
        for symbol, expression in self.expressions.items():
            if expression.symbols() <= known.keys():
                size = expression.evaluate(known)
                if size is not None and size >= 0:
                    known[symbol] = size
        return known

    def behind(self, dim: Dim) -> frozenset[Symbol]:
        """The symbols of a formula, with the inputs' dims in place of each computed one."""
        return frozenset[Symbol]().union(*(self.sources.get(s, {s}) for s in d.symbols_in(dim)))

    def _of(self, value: Value | None) -> Array | None:
        """An expression or None for each element of a small tensor."""
        if value is None:
            return None
        if value in self._elements:
            return self._elements[value]
        if not isinstance(value.type, TensorType) or value.type.contents is None:
            return None
        dtype = value.dtype

        def leaf(element: Any) -> Expression | None:
            if isinstance(element, float):
                return Expression("Number", dtype, number=element)
            if element is None or not dtype.is_integer or not self.behind(element) <= self._inputs:
                return None
            return formula(element)

        return contents.array(map(leaf, value.type.contents.flat), value.dims)

    def _results(self, node: Node) -> Any:
        """The elements of a node's result, where inference knows no number or formula for some."""
        y = node.output
        if node.op not in OPS or node.op == "Constant" or node.bodies:
            return None
        if not contents.is_small(y.shape) or not y.dtype.is_builtin:
            return None
        known = y.tensor.contents
        if known is not None and not any(
            e is None or isinstance(e, contents.Ratio) for e in known.flat
        ):
            return None
        arrays = [self._of(value) for value in data_operands(node)]
        operands = [array for array in arrays if array is not None]
        if not operands or len(operands) < len(arrays):
            return None

        def apply(op: str) -> Callable[..., Expression | None]:
            def applied(*parts: Any) -> Expression | None:
                result = None if None in parts else operation(op, y.dtype, *parts)
                return result if result and result.length <= _LONGEST else None

            return applied

        if node.op in OPERATIONS and y.dtype != "bool":
            return np.frompyfunc(apply(node.op), len(operands), 1)(*operands)
        if node.op in _EXTREMES and y.tensor.size == 1 and operands[0].size:
            return apply(_EXTREMES[node.op])(*operands[0].flat)
        moves = node.op == "Concat" or has_trait(node, Trait.VIEW | Trait.GATHER)
        return _moved(node, operands) if moves else None

    def _bind(self, node: Node) -> None:
        if node.op == "Resize" and (scales := self._of(node.operand(2))) is not None:
            self._bind_scaled(node, list(scales.flat))
        builder, stand_ins = Builder(), dict[Symbol, Expression]()
        builder.symbols.reserve([*self._inputs, *self.expressions, *node.symbols()])

        def stand_in(expression: Expression) -> Dim:
            stand_ins[symbol := builder.symbols.fresh("x")] = expression
            return symbol

        def element(known: Any, found: Expression | None) -> Any:
            if known is not None or found is None:
                return known
            if found.never_negative:
                return stand_in(found)
            above, below = (operation(op, INT64, found, formula(0)) for op in ("Max", "Min"))
            return d.sub(stand_in(above), stand_in(operation("Neg", INT64, below)))

        def informed(value: Value) -> Any:
            if value not in self._elements or not value.dtype.is_integer:
                return value.type
            pairs = np.ravel(contents.elements_of(value.tensor)), self._elements[value].flat  # type: ignore[arg-type]
            return contents.known(value.dtype, map(element, *pairs), value.dims)

        types = [value and informed(value) for value in node.inputs]
        if not stand_ins or (copy := reinferred(builder, node, types)) is None:
            return
        named: dict[Dim, Dim] = {}
        for symbol, index, axis, _, _ in node.binds:
            if axis is not None and (shape := copy.outputs[index].shape) is not None:
                self._record(symbol, formula(shape[axis], stand_ins))
                if shape[axis] in stand_ins:
                    named[shape[axis]] = symbol
        for requirement in builder.graph.requirements:
            restated = requirement.substituted(named)  # type: ignore[arg-type]
            if restated.kind == "model" and self.behind(restated.condition) <= self._inputs:
                self.obligations.append(Obligation(restated, restated.condition))

    def _bind_scaled(self, node: Node, scales: Sequence[Expression | None]) -> None:
        before = node.reads()[0].shape or ()
        axes = [axis % len(before) for axis in node.attrs["axes"] or range(len(before))]
        by_axis = dict(zip(axes, scales, strict=False))
        for binding in node.binds:
            if binding.axis is not None and (scale := by_axis.get(binding.axis)):
                size = operation("Cast", FLOAT32, formula(before[binding.axis]))
                product = operation("Mul", FLOAT32, size, scale)
                self._record(binding.symbol, operation("Cast", INT64, product))

    def _record(self, symbol: Symbol, expression: Expression) -> None:
        sources = frozenset[Symbol]().union(*map(self.behind, expression.symbols()))
        if sources <= self._inputs:
            self.expressions[symbol], self.sources[symbol] = expression, sources


def reinferred(builder: Builder, node: Node, types: Sequence[Any]) -> Node | None:
    """The node on operands of other types, or None if its rule refuses them."""
    pairs = zip(node.inputs, types, strict=True)
    operands = [value and builder.input(value.name, type_) for value, type_ in pairs]
    try:
        with warnings.catch_warnings(action="ignore"):
            return builder.add(node.op, operands, node.attrs, node.origin, [""] * len(node.outputs))
    except Error:
        return None


def _moved(node: Node, operands: Sequence[Array]) -> Array | None:
    """The op's own rule tells where each element goes, from their numbers."""
    data, static = data_operands(node), static_operands(node)
    moving = data if node.op == "Concat" else data[:1]
    elements: list[Any] = []

    def numbered(value: Value) -> Any:
        if value not in moving or value in static:
            return value.type
        start = len(elements)
        elements.extend(operands[data.index(value)].flat)
        return contents.known("int64", range(start, len(elements)), value.dims)

    copy = reinferred(Builder(), node, [value and numbered(value) for value in node.inputs])
    places = None if copy is None else copy.output.tensor.contents
    if places is None or has_trait(node, Trait.MAY_FILL) or places.shape != node.output.shape:
        return None
    return contents.array(elements[at] if isinstance(at, int) else None for at in places.flat)
