"""One element of an op's result, as an expression in elements of its operands."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

from symshape.infer.composites.reduce import reduced_axes
from symshape.infer.composites.registry import elements as known_elements
from symshape.infer.facts import Facts
from symshape.infer.rules.slicing import window
from symshape.ir import dims as d
from symshape.ir.dims import Dim, nodes
from symshape.ir.graph import Node, Value
from symshape.lower.loops import indices
from symshape.lower.loops.indices import Index, Lookup, Variable, flatten, locals_in
from symshape.lower.loops.ir import Buffer, Expr, Kind, apply, constant, expression, walk

Guard: TypeAlias = tuple[Dim, ...]  # memory is touched only where none of these is negative
REDUCERS = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMax": "Max", "ReduceMin": "Min"}
_LONGEST_UNROLLED = 12


class Elements:
    """The expressions of one kernel. `buffer_of` is asked for each value that it has to load."""

    def __init__(
        self, producers: Mapping[Value, Node], facts: Facts, buffer_of: Callable[[Value], Buffer]
    ) -> None:
        self.producers, self.facts, self.buffer_of = producers, facts, buffer_of
        self.given: dict[Value, Callable[[Index], Expr]] = {}  # the results of products
        self._lookups: dict[Lookup, Expr] = {}
        self._done: dict[tuple[Value, Index, Guard], Expr] = {}

    def make(self, kind: Kind, dtype: str, detail: Any, args: Iterable[Expr], *dims: Dim) -> Expr:
        used = frozenset[Any]().union(*map(locals_in, dims))
        lookups = tuple(pair for pair in self._lookups.items() if pair[0] in used)
        return expression(kind, dtype, detail, tuple(args), dims, (), lookups)

    def at(self, value: Value, index: Index, guard: Guard = ()) -> Expr:
        key = value, index, guard
        if key not in self._done:
            node = self.producers.get(value)
            if value in self.given:
                self._done[key] = self.given[value](index)
            elif node is None:
                self._done[key] = self.load(value, flatten(index, value.dims), guard)
            else:
                self._done[key] = ELEMENTS.get(node.op, _elementwise)(self, node, index, guard)
        return self._done[key]

    def load(self, value: Value, offset: Dim, guard: Guard) -> Expr:
        return self.make("load", value.dtype, self.buffer_of(value), (), offset, *guard)

    def broadcast(self, value: Value, shape: Sequence[Dim], index: Index, guard: Guard) -> Expr:
        """The element of an operand that broadcasts to `shape`."""
        return self.at(value, self.broadcast_index(value.dims, shape, index), guard)

    def broadcast_index(self, own: Sequence[Dim], shape: Sequence[Dim], index: Index) -> Index:
        skipped = len(shape) - len(own)
        return tuple(
            at if size == full else d.mul(at, self._step(size, full))
            for size, full, at in zip(own, shape[skipped:], index[skipped:], strict=True)
        )

    def _step(self, size: Dim, full: Dim) -> Dim:
        if size != 1 and self.facts.equal(size, full):
            return 1
        return self.facts.simplify(d.select(d.eq(size, 1), 0, 1))

    def guarded(self, guard: Guard, *more: Dim) -> Guard:
        needed = (dim for dim in more if not indices.never_negative(self.facts, dim))
        return tuple(sorted({*guard, *needed}, key=nodes.order_key))

    def choose(self, tests: Guard, inside: Expr, outside: Expr) -> Expr:
        if not tests:
            return inside
        return apply(
            "Where", inside.dtype, self.make("test", "bool", None, (), *tests), inside, outside
        )

    def checked(self, position: Expr, size: Dim, guard: Guard) -> Dim:
        """An index from data, as one that is in range. The caller guards against a size of 0."""
        if (
            position.kind == "constant"
            and isinstance(size, int)
            and -size <= position.detail < size
        ):
            return int(position.detail) % size
        check = self.make("check", "int64", None, [position], size, *guard)
        known = next((symbol for symbol, expr in self._lookups.items() if expr is check), None)
        symbol = indices.lookup(len(self._lookups)) if known is None else known
        self._lookups[symbol] = check
        return symbol

    def variables_in(self, dims: Iterable[Dim]) -> set[Any]:
        used = {symbol for dim in dims for symbol in locals_in(dim)}
        return used.union(*(self._lookups[s].free for s in used if isinstance(s, Lookup)))


def operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value is not None]


def _listed(node: Node, position: int) -> list[Any] | None:
    value = node.operand(position)
    return None if value is None else known_elements(value)


def _elementwise(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    op, dtype = node.op, node.output.dtype
    args = [e.broadcast(value, node.output.dims, index, guard) for value in operands(node)]
    if op in ("Min", "Max"):
        return reduce(lambda a, b: apply(op, dtype, a, b), args)
    if op == "Relu":
        return apply("Max", dtype, args[0], constant(0, dtype))
    if op == "IsInf":
        signs = (("detect_negative", -math.inf), ("detect_positive", math.inf))
        ends = [constant(end, args[0].dtype) for key, end in signs if node.attrs[key]]
        tests = [apply("Equal", dtype, args[0], end) for end in ends]
        return reduce(lambda a, b: apply("Or", dtype, a, b), tests, constant(False, dtype))
    if op == "Pow":
        base, exponent = args
        if exponent.kind == "constant" and exponent.detail in (1, 2, 3):
            return reduce(lambda a, b: apply("Mul", dtype, a, b), [base] * int(exponent.detail))
        args[1] = exponent if exponent.dtype == dtype else apply("Cast", dtype, exponent)
    return apply("Fmod" if op == "Mod" and node.attrs["fmod"] else op, dtype, *args)


def _constant(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    value = node.attrs["value"]
    return constant(value if node.op == "Fill" else value.array.item(), node.output.dtype)


def _integer(e: Elements, value: Dim, dtype: str) -> Expr:
    value = d.select(value, 1, 0) if d.is_condition(value) else value
    if isinstance(value, int):
        return constant(value, dtype)
    result = e.make("index", "int64", None, (), value)
    return result if dtype == "int64" else apply("Cast", dtype, result)


def _sizes(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    offset = flatten(index, node.output.dims)
    result, *rest = (_integer(e, value, node.output.dtype) for value in node.attrs["values"])
    for position, element in enumerate(rest, start=1):
        result = e.choose((d.sub(offset, position),), element, result)
    return result


def _range(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    (start,), (delta,) = (_listed(node, position) or [] for position in (0, 2))
    return _integer(e, d.add(start, d.mul(index[0], delta)), node.output.dtype)


def _reshape(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    x = operands(node)[0]
    if x not in e.producers and x not in e.given:
        return e.load(x, flatten(index, node.output.dims), guard)
    return e.at(x, indices.reindex(e.facts, index, node.output.dims, x.dims), guard)


def permutation(node: Node) -> Sequence[int]:
    order: Sequence[int] | None = node.attrs["perm"]
    return range(len(node.output.dims))[::-1] if order is None else order


def _transpose(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    order = list(permutation(node))
    return e.at(operands(node)[0], tuple(index[order.index(i)] for i in range(len(order))), guard)


def _expand(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    return e.broadcast(operands(node)[0], node.output.dims, index, guard)


def _slice(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    x, source = operands(node)[0], list(index)
    starts, ends = _listed(node, 1) or [], _listed(node, 2) or []
    axes, steps = _listed(node, 3) or range(len(starts)), _listed(node, 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        first = window(e.facts, x.dims[axis], start, end, step, step > 0).first
        source[axis] = d.add(first, d.mul(step, index[axis]))
    return e.at(x, tuple(source), guard)


def _windows(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    rank = len(node.attrs["kernel"])
    axes = zip(
        index[2:], node.attrs["dilations"], index[2 + rank :], node.attrs["strides"], strict=False
    )
    pixel = (d.add(d.mul(tap, dilation), d.mul(at, stride)) for tap, dilation, at, stride in axes)
    return e.at(operands(node)[0], (*index[:2], *pixel), guard)


def _conform(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    x = operands(node)[0]
    filled = e.guarded((), d.sub(x.tensor.size, 1))
    # Where both have elements their shapes are equal, so one offset serves.
    if x in e.producers or x in e.given:
        inside = e.at(x, index, e.guarded(guard, *filled))
    else:
        inside = e.load(x, flatten(index, node.output.dims), e.guarded(guard, *filled))
    return e.choose(filled, inside, constant(0, x.dtype))


def _pad(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    x, source, fill = operands(node)[0], list(index), node.operand(2)
    pads = _listed(node, 1) or []
    tests: Guard = ()
    for axis, before in zip(_listed(node, 3) or range(len(index)), pads, strict=False):
        source[axis] = at = d.sub(index[axis], before)
        if before != 0 or node.output.dims[axis] != x.dims[axis]:
            tests = e.guarded(
                tests, *([] if before == 0 else [at]), d.sub(d.sub(x.dims[axis], 1), at)
            )
    inside = e.at(x, tuple(source), e.guarded(guard, *tests))
    outside = constant(0, x.dtype) if fill is None else e.at(fill, (0,) * len(fill.dims), guard)
    return e.choose(tests, inside, outside)


def _concat(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    parts, axis = operands(node), node.attrs["axis"] % len(index)
    at, result = index[axis], None
    for number, part in enumerate(parts, start=1):
        begun = () if result is None else (at,)
        before_end = () if number == len(parts) else (d.sub(d.sub(part.dims[axis], 1), at),)
        source = (*index[:axis], at, *index[axis + 1 :])
        element = e.at(part, source, e.guarded(guard, *begun, *before_end))
        result = element if result is None else e.choose(begun, element, result)
        at = d.sub(at, part.dims[axis])
    assert result is not None
    return result


def gathered_index(e: Elements, node: Node, index: Index, guard: Guard) -> tuple[Index, Guard]:
    """Where a gather reads, or a scatter writes, and the guard for axes that may be empty."""
    x, positions = operands(node)[:2]
    if node.op.endswith("ND"):
        first, listed = node.attrs.get("batch_dims", 0), len(positions.dims) - 1
        rows = [(*index[:listed], column) for column in range(positions.dims[-1])]
        rest = index[listed:]
    else:
        first = node.attrs["axis"] % len(x.dims)
        end = first + (len(positions.dims) if node.op == "Gather" else 1)
        rows, rest = [index[first:end] if node.op == "Gather" else index], index[end:]
    sizes = x.dims[first : first + len(rows)]
    found = [
        e.checked(e.at(positions, row, guard), n, guard) for row, n in zip(rows, sizes, strict=True)
    ]
    return (*index[:first], *found, *rest), e.guarded(guard, *(d.sub(size, 1) for size in sizes))


def _gather(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    source, guard = gathered_index(e, node, index, guard)
    element = e.at(operands(node)[0], source, guard)
    # The check must be made even if the element is the same everywhere.
    made = {symbol for expr in walk([element]) for symbol, _ in expr.lookups}
    unused = [at for at in source if isinstance(at, Lookup) and at not in made]
    return e.make("apply", element.dtype, "Identity", [element], *unused) if unused else element


def _reduce(e: Elements, node: Node, index: Index, guard: Guard) -> Expr:
    x, axes, op = operands(node)[0], reduced_axes(node) or [], REDUCERS[node.op]
    kept = iter(
        at for axis, at in enumerate(index) if not node.attrs["keepdims"] or axis not in axes
    )
    outer = {axis: next(kept) for axis in range(len(x.dims)) if axis not in axes}
    extents = [x.dims[axis] for axis in axes]

    def term(inner: Sequence[Dim]) -> Expr:
        place = outer | dict(zip(axes, inner, strict=True))
        return e.at(x, tuple(place[axis] for axis in range(len(x.dims))), guard)

    if isinstance(count := d.prod(extents), int) and 0 < count <= _LONGEST_UNROLLED:
        terms = map(term, itertools.product(*map(range, extents)))
        return reduce(lambda a, b: apply(op, x.dtype, a, b), terms)
    inner = indices.counters(extents, e.variables_in([*outer.values(), *guard]))
    loops = tuple(counter for counter in inner if isinstance(counter, Variable))
    return expression("reduce", x.dtype, op, (term(inner),), (), loops)


ELEMENTS: dict[str, Callable[[Elements, Node, Index, Guard], Expr]] = {
    "Constant": _constant,
    "Fill": _constant,
    "Sizes": _sizes,
    "Range": _range,
    "Reshape": _reshape,
    "Transpose": _transpose,
    "Expand": _expand,
    "Slice": _slice,
    "Windows": _windows,
    "Conform": _conform,
    "Pad": _pad,
    "Concat": _concat,
    **dict.fromkeys(("Gather", "GatherElements", "GatherND"), _gather),
    **dict.fromkeys(REDUCERS, _reduce),
}
