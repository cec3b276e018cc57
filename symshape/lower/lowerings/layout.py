"""Layout ops whose operands are data, and the Pads that repeat elements. Most become gathers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

from symshape.base.faults import Fault
from symshape.ir.dtypes import FLOAT32, FLOAT64, INT64
from symshape.ir.graph import Node, Value
from symshape.ir.operands import elements, integers
from symshape.ir.ops import static_operands
from symshape.lower.lowerings.registry import lowering
from symshape.lower.lowerings.sizes import (
    W,
    add_node,
    all_true,
    bind,
    checked,
    is_small,
    listed,
    sized,
    truth,
)
from symshape.rewriting.decompositions import expand
from symshape.rewriting.rewriter import Replacement
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


def _is_static(node: Node) -> bool:
    return not node.binds and all(elements(x) is not None for x in static_operands(node))


def _scalars(w: W, dims: Sequence[Dim]) -> list[Value]:
    return [w.scalar(dim, INT64) for dim in dims]


def _product(w: W, sizes: Sequence[Value]) -> Value:
    """In float64, where it cannot wrap."""
    return reduce(w.Mul, (w.cast(size, FLOAT64) for size in sizes), w.scalar(1, FLOAT64))


def _not_negative(w: W, sizes: Sequence[Value]) -> tuple[Value, Fault]:
    return all_true(w, (w.GreaterOrEqual(size, 0) for size in sizes)), Fault.NEGATIVE_SIZE


def _axes(x: Value, axes: Value | None, count: int) -> list[int] | None:
    known = list(range(count)) if axes is None else integers(axes)
    return known and [axis % len(x.dims) for axis in known]


@lowering("Reshape")
def reshape(w: W, node: Node, x: Value, shape: Value, *, allowzero: int) -> Replacement:
    if _is_static(node) or (sizes := listed(w, shape)) is None:
        return None
    count, tests = w.scalar(x.tensor.size, INT64), [w.GreaterOrEqual(size, -1) for size in sizes]
    if not allowzero:
        tests += [w.Not(w.Equal(size, 0)) for size in sizes[len(x.dims) :]]
        sizes[: len(x.dims)] = [
            w.Where(w.Equal(s, 0), n, s) for s, n in zip(sizes, x.dims, strict=False)
        ]
    holes = reduce(w.Add, (w.cast(w.Less(size, 0), INT64) for size in sizes))
    others = reduce(w.Mul, map(w.Abs, sizes))
    tests += [w.LessOrEqual(holes, 1), w.Or(w.Equal(holes, 0), w.Greater(others, 0))]
    sizes = [w.Where(w.Less(size, 0), w.Div(count, w.Max(others, 1)), size) for size in sizes]
    tests.append(w.Equal(_product(w, sizes), w.cast(count, FLOAT64)))
    checks = [(all_true(w, tests), Fault.BAD_SHAPE)]
    return sized(w, node, sizes, checks, lambda: w.reshape(x, node.output.dims))


@lowering("Expand")
def expand_(w: W, node: Node, x: Value, shape: Value) -> Replacement:
    if _is_static(node) or (wanted := listed(w, shape)) is None:
        return None
    rank = len(node.output.dims)
    own = _scalars(w, (*[1] * (rank - len(x.dims)), *x.dims))
    pairs = list(zip(own, [*_scalars(w, [1] * (rank - len(wanted))), *wanted], strict=True))
    fits = (w.Or(w.Or(w.Equal(a, 1), w.Equal(b, 1)), w.Equal(a, b)) for a, b in pairs)
    checks = [_not_negative(w, wanted), (all_true(w, fits), Fault.BAD_SHAPE)]
    sizes = [w.Where(w.Equal(a, 1), b, a) for a, b in pairs]
    return sized(w, node, sizes, checks, lambda: w.Expand(x, list(node.output.dims)))


@lowering("ConstantOfShape")
def constant_of_shape(w: W, node: Node, shape: Value, *, value: Any) -> Replacement:
    if (sizes := listed(w, shape)) is None:
        return None
    y, element = node.output, 0 if value is None else value.array.item()
    return sized(
        w, node, sizes, [_not_negative(w, sizes)], lambda: w.fill(y.dims, element, y.dtype)
    )


@lowering("Tile")
def tile(w: W, node: Node, x: Value, repeats: Value) -> Replacement:
    if _is_static(node) or (counts := listed(w, repeats)) is None:
        return None
    pairs = list(zip(_scalars(w, x.dims), counts, strict=True))
    checks = [_not_negative(w, counts), *(is_small(w, _product(w, pair)) for pair in pairs)]

    def build() -> Value:
        y = x
        for axis, (size, tiled) in enumerate(zip(x.dims, node.output.dims, strict=True)):
            if size != tiled:
                y = w.Gather(y, w.Mod(w.positions(tiled), d.maximum(size, 1)), axis=axis)
        return y

    return sized(w, node, [w.Mul(*pair) for pair in pairs], checks, build)


@lowering("Split")
def split(w: W, node: Node, x: Value, sizes: Value | None = None, *, axis: int, **_: Any) -> Any:
    if _is_static(node) or sizes is None or (lengths := listed(w, sizes)) is None:
        return None
    *starts, total = accumulate(lengths, w.Add, initial=w.scalar(0, INT64))
    fits = [w.Equal(total, x.dims[axis]), *(w.LessOrEqual(n, x.dims[axis]) for n in lengths)]
    checks = [_not_negative(w, lengths), (all_true(w, fits), Fault.BAD_SHAPE)]
    if node.binds:
        bind(w, node, lambda part, _: lengths[part], checks)
    return [
        w.Gather(x, w.Add(w.positions(part.dims[axis]), checked(w, start, checks)), axis=axis)
        for part, start in zip(node.outputs, starts, strict=True)
    ]


def _window(w: W, size: Dim, start: Value, end: Value, step: Value) -> tuple[Value, Value, Value]:
    """The first position, the step and the length of a slice."""
    reach = d.add(size, 1)  # a longer step takes the same elements
    step = w.Min(w.Max(step, d.neg(reach)), reach)
    back = w.cast(w.Less(step, 0), INT64)
    start, end = (w.Where(w.Less(at, 0), w.Add(at, size), at) for at in (start, end))
    first = w.Min(w.Max(start, 0), w.Sub(size, back))
    span = w.Mul(w.Sub(w.Min(w.Max(end, w.Neg(back)), w.Sub(size, back)), first), w.Sign(step))
    stride = w.Max(w.Abs(step), 1)
    return first, step, w.Div(w.Add(w.Max(span, 0), w.Sub(stride, 1)), stride)


@lowering("Slice")
def slice_(w: W, node: Node, x: Value, starts: Value, ends: Value, *_: Value | None) -> Replacement:
    axes, steps = node.operand(3), node.operand(4)
    if _is_static(node) and (steps is None or integers(steps) is not None):
        return None
    firsts, lasts = (listed(w, w.cast(bounds, INT64)) for bounds in (starts, ends))
    if firsts is None or lasts is None or (along := _axes(x, axes, len(firsts))) is None:
        return None
    strides = listed(w, w.cast(steps, INT64)) if steps else _scalars(w, [1] * len(along))
    if strides is None:
        return None
    bounds = zip(along, firsts, lasts, strides, strict=True)
    windows = {axis: _window(w, x.dims[axis], *rest) for axis, *rest in bounds}
    sizes = [windows[i][2] if i in windows else n for i, n in enumerate(_scalars(w, x.dims))]
    checks = [(all_true(w, (w.Not(w.Equal(step, 0)) for step in strides)), Fault.ZERO_STEP)]

    def build() -> Value:
        y = x
        for axis, (first, step, _) in windows.items():
            positions = w.Add(w.Mul(w.positions(node.output.dims[axis]), step), first)
            y = w.Gather(y, positions, axis=axis)
        return y

    return sized(w, node, sizes, checks, build)


def _padded(w: W, x: Value, axis: int, size: Dim, pads: Sequence[Value], node: Node) -> Value:
    before, after = pads
    mode, steps = node.attrs["mode"], w.positions(size)
    if mode == "constant":  # one more element holds the constant
        at, end = w.Sub(steps, before), x.dims[axis]
        longer = w.Pad(x, [0, 1], node.operand(2), [axis])
        return w.Gather(longer, w.Where(w.Less(at, 0), end, w.Min(at, end)), axis=axis)
    # What a negative pad crops is not repeated.
    first, at = w.Max(w.Neg(before), 0), w.Sub(steps, w.Max(before, 0))
    kept = w.Add(w.Sub(x.dims[axis], first), w.Min(after, 0))
    last = w.Sub(checked(w, kept, [(w.Greater(kept, 0), Fault.EMPTY_AXIS)]), 1)
    if mode == "edge":
        at = w.Min(w.Max(at, 0), last)
    elif mode == "wrap":
        at = w.Mod(at, w.Max(w.Add(last, 1), 1))
    else:
        at = w.Sub(last, w.Abs(w.Sub(w.Mod(at, w.Max(w.Mul(last, 2), 1)), last)))
    if not w.facts.proves(d.ge(x.dims[axis], 1)):  # valid, if another axis is empty too
        x = w.Conform(x, shape=(*x.dims[:axis], d.maximum(x.dims[axis], 1), *x.dims[axis + 1 :]))
    return w.Gather(x, w.Add(at, first), axis=axis)


def _reflected_once(w: W, x: Value, axis: int, before: Dim, after: Dim) -> Value | None:
    """Where no pad passes the other end, slices do: their reads are in order."""
    last = d.sub(x.dims[axis], 1)
    if not all(w.facts.proves(d.all_of([d.ge(n, 0), d.le(n, last)])) for n in (before, after)):
        return None
    left = w.slice(x, axis, before, 0, -1)
    right = w.slice(w.slice(x, axis, d.sub(last, after), last), axis, -1, -(1 << 62), -1)
    return w.Concat(left, x, right, axis=axis)


@lowering("Pad")
def pad(w: W, node: Node, x: Value, pads: Value, *_: Value | None, mode: str) -> Replacement:
    fill, axes = node.operand(2), node.operand(3)
    if mode == "constant" and (_is_static(node) or (fill and fill.tensor.size != 1)):
        return None
    if (amounts := listed(w, pads)) is None or (along := _axes(x, axes, len(x.dims))) is None:
        return None
    sizes, known = _scalars(w, x.dims), pads.tensor.contents
    for i, axis in enumerate(along):
        sizes[axis] = reduce(w.Add, amounts[i :: len(along)], sizes[axis])
    checks = [*(is_small(w, amount) for amount in amounts), _not_negative(w, sizes)]

    def build() -> Value:
        y = x
        for i, axis in enumerate(along):
            pair = [None] if known is None else known.ravel().tolist()[i :: len(along)]
            if pair == [0, 0]:
                continue
            plain = mode == "reflect" and None not in pair and _reflected_once(w, y, axis, *pair)
            y = plain or _padded(w, y, axis, node.output.dims[axis], amounts[i :: len(along)], node)
        return y

    return sized(w, node, sizes, [] if _is_static(node) else checks, build)


@lowering("Range")
def range_(w: W, node: Node, *operands: Value, **_: Any) -> Replacement:
    y = node.output
    if (y.dtype.is_integer and _is_static(node)) or any(x.tensor.size != 1 for x in operands):
        return None
    dtype = FLOAT64 if y.dtype.is_float else INT64
    start, limit, delta = (w.cast(w.reshape(x, ()), dtype) for x in operands)
    still = w.Equal(delta, 0)
    step = w.Where(still, 1, delta)
    rough = w.Div(w.Sub(w.cast(limit, FLOAT64), w.cast(start, FLOAT64)), w.cast(step, FLOAT64))
    if y.dtype.is_float:
        length = w.cast(w.Ceil(rough), INT64)
    else:
        span = w.Sub(limit, start)
        length = w.Add(w.Div(span, step), w.cast(w.Not(w.Equal(w.Mod(span, step), 0)), INT64))
        length = w.Where(w.Equal(w.Less(limit, start), w.Less(step, 0)), length, 0)
    checks = [(w.Not(still), Fault.ZERO_STEP), is_small(w, w.Max(rough, 0))]

    def build() -> Value:
        return w.cast(w.Add(w.Mul(w.cast(w.positions(y.dims[0]), dtype), delta), start), y.dtype)

    return sized(w, node, [w.Max(length, 0)], checks, build)


@lowering("Resize")
def resize(w: W, node: Node, x: Value, *_: Value | None, **attrs: Any) -> Replacement:
    given = [v for v in map(node.operand, (2, 3)) if v and v.tensor.size != 0]
    along = [axis % len(x.dims) for axis in attrs["axes"] or range(len(x.dims))]
    if len(given) != 1 or (not node.binds and elements(given[0]) is not None):
        return None
    by_scales, stretches = given[0].dtype == FLOAT32, attrs["keep_aspect_ratio_policy"] == "stretch"
    if not (by_scales or stretches):
        return None
    sizes, checks = _scalars(w, x.dims), []
    for i, axis in enumerate(along):
        size = w.reshape(w.slice(given[0], 0, i, i + 1), ())
        if by_scales:
            scale, scaled = size, w.Mul(size, x.dims[axis])
            valid = w.And(w.Greater(scale, 0), w.Not(w.IsInf(scale)))
            checks += [(valid, Fault.BAD_SCALE), is_small(w, scaled)]
            size = w.Where(w.Equal(scale, 1), sizes[axis], w.cast(scaled, INT64))
        else:
            sourced = w.Or(truth(w, d.ge(x.dims[axis], 1)), w.Equal(size, 0))
            checks += [_not_negative(w, [size]), (sourced, Fault.EMPTY_AXIS)]
        sizes[axis] = size
    unbound = Node(node.op, node.inputs, node.outputs, node.attrs, node.origin)
    return sized(w, node, sizes, checks, lambda: (expand(w, unbound) or add_node(w, unbound))[0])
