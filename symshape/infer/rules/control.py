"""Ops that run bodies. No result may mention a symbol that a body binds."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from symshape.base.errors import Error
from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.control.bodies import Body, Induction, require_either, run_body
from symshape.infer.control.merge import Merger, Open, closed
from symshape.infer.elements import contents
from symshape.infer.rules.sequence import as_sequence
from symshape.ir.graph import Binding, Dims
from symshape.ir.types import SequenceType, TensorType, Type
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.conditions import parts_of
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import linear_in

_UNLIMITED = 1 << 62  # exporters write a `while` as a Loop of this many trips or more


def _only_element(x: TensorType | None, absent: Any) -> Any:
    if x is None:
        return absent
    return x.contents.item() if x.contents is not None and x.contents.size == 1 else None


def _count_results(context: RuleContext, key: str, extra: int = 0, least: int = 0) -> None:
    has, needs = len(context.bodies[key].outputs), max(len(context.dtypes), least) + extra
    if has != needs:
        raise Error(f"{context.origin}: its {key} must have {needs} results, not {has}")


@rule("If", tracks_contents=True)
def if_(context: RuleContext, condition: TensorType) -> Results:
    test = _only_element(condition, None)
    paths = {"then_branch": test, "else_branch": None if test is None else d.negate(test)}
    for key in paths:
        _count_results(context, key)
    then, otherwise = (run_body(context, key, [], path) for key, path in paths.items())
    context.scalar(condition)
    for branch in (then, otherwise):
        branch.require_not_reached()
    possible = [b for b in (then, otherwise) if b.obstacle is None and b.path is not False]
    if not possible:
        context.fail(f"neither branch can run: {then.obstacle or otherwise.obstacle}")
    then, otherwise = possible[0], possible[-1]
    if test is None or not context.facts.age.keys().isdisjoint(d.symbols_in(test)):
        require_either(context, then, otherwise)

    stem = context.stem

    def keeps(dim: Dim) -> bool:
        return then.keeps(dim) and otherwise.keeps(dim)

    def choose(a: Dim, b: Dim) -> Dim | Open:
        for this, that, branch in ((a, b, otherwise), (b, a, then)):
            if keeps(this) and branch.facts.equal(this, that) and branch.facts.defines(this):
                return this
        if test is not None and keeps(a) and keeps(b):
            return d.select(test, a, b)
        return Open((a, b), a, b)

    def size(open_: Open, _: int) -> Dim:
        (low, high), (other_low, other_high) = then.ends(open_.first), otherwise.ends(open_.second)
        high = None if high is None or other_high is None else d.maximum(high, other_high)
        # The branches only pass the size on, so it is named after what decides it in them.
        inner = sorted(d.symbols_in(open_.first) | d.symbols_in(open_.second), key=str)
        causes = (re.sub(r"_\d+$", "", symbol.name) for symbol in inner if not keeps(symbol))
        context.stem = next(causes, stem)
        return context.shared((then, open_), high, d.minimum(low, other_low))

    merged = map(Merger(choose, keeps).types, then.results, otherwise.results)
    results = [closed(type_, size) for type_ in merged]
    if any(isinstance(x, TensorType) and x.shape is None for x in results):
        context.builder.root.gave_up = True  # a later requirement may yet decide the condition
    return list(results)


@rule("Fused", tracks_contents=True)
def fused(context: RuleContext, *, kind: str) -> Results:
    _count_results(context, "body")
    body = run_body(context, "body", [], True)
    body.require_not_reached()
    if body.locals:
        raise Error(f"{context.origin}: a kernel cannot bind a symbol")
    return list(body.results)


@rule("Loop", tracks_contents=True)
def loop(
    context: RuleContext,
    most: TensorType | None = None,
    condition: TensorType | None = None,
    *carried: Type | None,
    **_: Any,
) -> Results:
    initial = [type_ for type_ in carried if type_ is not None]
    if len(initial) < len(carried):
        raise Error(f"{context.origin}: a carried operand is missing")
    _count_results(context, "body", extra=1, least=len(initial))
    limit, starts = _only_element(most, _UNLIMITED), _only_element(condition, True)
    unlimited = isinstance(limit, int) and limit >= _UNLIMITED
    path = None if limit is None or starts is None else d.all_of([starts, d.ge(limit, 1)])
    trip = context.builder.symbols.fresh("trip")
    binding = Binding(trip, 0, None, 0, None if limit is None or unlimited else d.sub(limit, 1))
    counters = [contents.known("int64", [trip], ()), contents.known("bool", [True], ())]
    source, mark = context.bodies["body"], context.builder.symbols.mark()
    induction = Induction(context, initial, path, before=counters, trip=binding)
    body = induction.body
    trips = None if path is None else _trips(body, trip, None if unlimited else limit, path)
    asked = (r.condition for r in body.graph.requirements if r.kind == "model")
    if (
        path is not None
        and trips is not None
        and any(trip in d.symbols_in(condition) for condition in asked)
    ):
        # The count bounds the counter, which may prove what the body asks of it.
        last = context.facts.given(path).simplify(d.sub(trips, 1))
        if last != binding.high and body.obstacle is None and body.path is not False:
            context.bodies["body"] = source
            context.builder.release_symbols(mark)
            binding = binding._replace(high=last)
            induction = Induction(context, initial, path, before=counters, trip=binding)
            body = induction.body
    for operand in filter(None, (most, condition)):
        context.scalar(operand)
    body.require_not_reached()
    stacked = body.results[1 + len(initial) :]
    if path is False or body.obstacle is not None:
        trips = 0
    elif trips is None and any(_part_dims(context, body, part) is not None for part in stacked):
        high = None if limit is None or unlimited else d.maximum(limit, 0)
        trips = context.fresh(high, low=0 if path is None else d.select(path, 1, 0))
    return [*induction.results(trips), *_stacked(context, body, stacked, trips, [0] * len(stacked))]


def _trips(body: Body, trip: Symbol, limit: Dim | None, path: Cond) -> Dim | None:
    """How often the body runs, where its condition is always true or counts the trips."""
    going = body.results[0]
    goes_on = _only_element(going, None) if isinstance(going, TensorType) else None
    if goes_on is None:
        return None
    if body.keeps(goes_on) and (limit is not None or goes_on is False):
        return d.select(path, d.select(goes_on, limit or 0, 1), 0)
    counts = [] if limit is None else [limit]
    for test in parts_of(nodes.All, goes_on):  # TensorFlow tests two counters
        if not isinstance(test, nodes.NonNegative):
            return None
        slope, rest = linear_in(arguments(test)[0], trip) or (0, 0)
        if not isinstance(slope, int) or slope >= 0 or not body.keeps(rest):
            return None
        counts.append(d.maximum(d.add(d.floordiv(rest, -slope), 2), 1))
    return d.select(path, d.minimum(*counts), 0)


def _part_dims(context: RuleContext, body: Body, part: Type) -> list[Dim | None] | None:
    """What one trip adds to a stacked result, in formulas that hold with no trip too."""
    if not isinstance(part, TensorType):
        context.fail(f"only tensors can be stacked, not {part}")
    if part.shape is None:
        return None
    return [d.maximum(dim, 0) if body.keeps(dim) else None for dim in part.dims]


def _stacked(
    context: RuleContext, body: Body, parts: Sequence[Type], trips: Dim | None, axes: Sequence[int]
) -> list[Type]:
    shapes = [_part_dims(context, body, part) for part in parts]
    if parts:
        context.attrs.update(
            stacked_dtypes=tuple(part.dtype for part in parts),
            stacked_ranks=tuple(len(shape or ()) for shape in shapes),
            stacked_dims=Dims(
                context.facts.simplify(x or 0) for shape in shapes for x in shape or ()
            ),
        )
    results: list[Type] = []
    for part, shape, axis in zip(parts, shapes, axes, strict=True):
        if shape is not None:
            shape.insert(context.axis(axis, len(shape) + 1), trips)
        dims = shape and tuple(context.fresh() if dim is None else dim for dim in shape)
        results.append(TensorType(part.dtype, dims or None))
    return results


def _one_each(
    context: RuleContext, what: str, given: Sequence[int] | None, count: int
) -> Sequence[int]:
    if given is not None and len(given) != count:
        raise Error(f"{context.origin}: {what} must have {count} entries, not {len(given)}")
    return given or [0] * count


@rule("Scan", tracks_contents=True)
def scan(
    context: RuleContext, *operands: TensorType, num_scan_inputs: int, **attrs: Any
) -> Results:
    if not 1 <= num_scan_inputs <= len(operands):
        raise Error(
            f"{context.origin}: it cannot scan {num_scan_inputs} of {len(operands)} operands"
        )
    state, scanned = operands[:-num_scan_inputs], operands[-num_scan_inputs:]
    _count_results(context, "body", least=len(state))
    counts = {"input": len(scanned), "output": len(context.dtypes) - len(state)}
    input_axes, _, output_axes, _ = (
        _one_each(context, key, attrs[key], count)
        for side, count in counts.items()
        for key in (f"scan_{side}_axes", f"scan_{side}_directions")
    )
    trips: Dim | None = None
    slices = []
    for x, axis in zip(scanned, input_axes, strict=True):
        shape = x.shape
        if shape is not None:
            axis = context.axis(axis, x.rank)
            so_far = shape[axis] if trips is None else trips
            trips = context.same(so_far, (x, axis), "the scanned axes must be equally long")
            shape = shape[:axis] + shape[axis + 1 :]
        slices.append(TensorType(x.dtype, shape))
    induction = Induction(context, state, None if trips is None else d.ge(trips, 1), after=slices)
    body = induction.body
    body.require_not_reached()
    stacked = body.results[len(state) :]
    if trips is None and any(_part_dims(context, body, part) is not None for part in stacked):
        trips = context.fresh()
    return [*induction.results(trips), *_stacked(context, body, stacked, trips, output_axes)]


@rule("SequenceMap")
def sequence_map(context: RuleContext, first: Type, *others: Type) -> Results:
    _count_results(context, "body")
    operands = [as_sequence(first), *others]
    lengths = [x.length for x in operands if isinstance(x, SequenceType) and x.length is not None]
    for length in lengths[1:]:
        context.same(lengths[0], length, "the sequences must be equally long")
    binds: list[Binding] = []

    def item(index: int, x: Type) -> Type:
        if not isinstance(x, SequenceType):
            return x
        if x.shape is None:
            return TensorType(x.dtype, None)
        shape: list[Any] = list(x.shape)
        for axis in (axis for axis, dim in enumerate(x.shape) if dim is None):
            shape[axis] = symbol = context.builder.symbols.fresh("item")
            binds.append(Binding(symbol, index, axis))
        return TensorType(x.dtype, tuple(shape))

    inputs = [item(index, x) for index, x in enumerate(operands)]
    body = run_body(context, "body", inputs, d.ge(lengths[0], 1) if lengths else None, binds)
    body.require_not_reached()
    return [
        SequenceType(y.dtype, _outside(y, body.keeps), lengths[0] if lengths else None)
        for y in body.results
    ]


def _outside(item: Type, keeps: Callable[[Dim], bool]) -> tuple[Dim | None, ...] | None:
    if not isinstance(item, TensorType) or item.shape is None:
        return None
    return tuple(dim if keeps(dim) else None for dim in item.shape)
