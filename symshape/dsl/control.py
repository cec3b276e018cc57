"""`cond`, `scan` and `while_loop`, which trace functions into the bodies of If, Scan and Loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from symshape.base.errors import Error, ShapeError
from symshape.dsl import calls, trees
from symshape.dsl.arguments import as_dim, as_flag
from symshape.dsl.calls import Call, is_weak
from symshape.dsl.draft import Draft
from symshape.dsl.functions.create import arange
from symshape.dsl.operands import common_dtype, lift
from symshape.dsl.value import Operand, Value
from symshape.infer.forward import add_with_bodies
from symshape.ir import graph as ir
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim

Function = Callable[..., Any]


def cond(pred: Operand, if_true: Function, if_false: Function, *operands: Any) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`. Only the branch that is chosen runs.

    The branches give the same nesting, ranks and dtypes. Their sizes may differ.
    """
    call = _start("cond", (pred, operands), if_true, if_false)
    with call.adding():
        test = _truth(pred, "the predicate")
    known = test.tensor.contents
    path = None if known is None else known.item()
    if path is not None and (truth := call.draft.facts.decide(path)) is not None:
        with calls.tracing(call.draft):
            return (if_true if truth else if_false)(*operands)
    then = _body(call, "then", path)
    otherwise = _body(call, "else", None if path is None else d.negate(path))
    with calls.tracing(then):
        firsts, structure = trees.flatten(if_true(*operands))
    with calls.tracing(otherwise):
        returned = if_false(*operands)
    with call.adding():
        seconds = trees.leaves_like(structure, returned, "the second branch's result")
        dtypes = list(map(_shared_dtype, firsts, seconds))
    for body, leaves in ((then, firsts), (otherwise, seconds)):
        with call.adding(body):
            _finish(body, [lift(*pair)._ir for pair in zip(leaves, dtypes, strict=True)])
    with call.adding():
        for a, b in zip(then.graph.outputs, otherwise.graph.outputs, strict=True):
            if len(a.dims) != len(b.dims):
                raise ShapeError(f"one branch gives {a.type} and the other {b.type}")
        bodies = {"then_branch": then.graph, "else_branch": otherwise.graph}
        weak = [is_weak(a) and is_weak(b) for a, b in zip(firsts, seconds, strict=True)]
        return structure.unflatten(_add(call, "If", [test], bodies, weak))


def scan(
    f: Function, init: Any, xs: Any = None, length: Dim | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` over the first axis of `xs`: the last carry, and the stacked ys.

    With no steps, they are `init` and empty stacks. A step must keep the carry's shapes.
    """
    call = _start("scan", (init, xs), f)
    leaves, structure = trees.flatten(xs)
    with call.adding():
        scanned = [*map(lift, leaves), *([] if length is None else [_steps(length)])]
        path, backwards = d.ge(_shared_length(scanned), 1), int(as_flag(reverse, "reverse"))

    def step(body: Draft, carry: Any) -> tuple[Any, Any]:
        rows = [Value(body, body.input("x", TensorType(x._dtype, x._shape[1:]))) for x in scanned]
        returned = f(carry, structure.unflatten(rows[: len(leaves)]))
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise Error(f"{call.origin}: the function must return the carry and an output")
        return returned[0], returned[1]

    trip = _trip(call, init, path, step)
    parts, stacks = trees.flatten(trip.extra)
    with call.adding(trip.body):
        _finish(trip.body, [x._ir for x in (*trip.following, *map(lift, parts))])
    with call.adding():
        results = _add(
            call,
            "Scan",
            [x._ir for x in (*trip.initial, *scanned)],
            {"body": trip.body.graph},
            [*trip.weak, *[False] * len(parts)],
            num_scan_inputs=len(scanned),
            scan_input_directions=[backwards] * len(scanned),
            scan_output_directions=[backwards] * len(parts) or None,
        )
    count = len(trip.initial)
    return trip.structure.unflatten(results[:count]), stacks.unflatten(results[count:])


def while_loop(test: Function, body: Function, init: Any) -> Any:
    """Replace the carry by `body(carry)` while `test(carry)` holds. It has no gradient."""
    call = _start("while_loop", init, test, body)
    counters = TensorType("int64", ()), TensorType("bool", ())
    trip = _trip(call, init, None, lambda _, carry: (body(carry), None), counters)

    def goes_on(draft: Draft, carry: Sequence[Value]) -> ir.Value:
        with calls.tracing(draft):
            found = test(trip.structure.unflatten(carry))
        with call.adding(draft):
            return _truth(found, "the test")

    following = [x._ir for x in trip.following]
    _finish(trip.body, [goes_on(trip.body, trip.following), *following])
    operands = [None, goes_on(call.draft, trip.initial), *(x._ir for x in trip.initial)]
    with call.adding():
        results = _add(call, "Loop", operands, {"body": trip.body.graph}, trip.weak)
    return trip.structure.unflatten(results)


def _start(name: str, operands: Any, *functions: Any) -> Call:
    call = Call(name, trees.flatten(operands)[0], needs_graph=True)
    for function in functions:
        if not callable(function):
            raise Error(f"{call.origin}: expected a function, not {function!r:.60}")
    return call


def _body(call: Call, name: str, path: Cond | None) -> Draft:
    body = Draft(name, call.draft)
    body.enter(path)
    return body


def _finish(body: Draft, results: Sequence[ir.Value]) -> None:
    for value in results:
        body.output(value, "")
    body.closed = True


def _add(
    call: Call,
    op: str,
    operands: Sequence[ir.Value | None],
    bodies: dict[str, ir.Graph],
    weak: Sequence[bool],
    **attrs: Any,
) -> list[Value]:
    """`weak` says of each result whether it stands for a Python number."""
    if not weak:
        return []
    draft = call.draft
    results = add_with_bodies(draft, op, operands, call.origin, len(weak), bodies, **attrs)
    draft.weak.update(value for value, flag in zip(results, weak, strict=True) if flag)
    return [Value(draft, draft.name(value, call.origin.op)) for value in results]


def _truth(operand: Any, what: str) -> ir.Value:
    value = lift(operand, "bool")
    if value.ndim:
        raise ShapeError(f"{what} must be a scalar, but has shape {value.shape}")
    return value._ir


def _shared_dtype(a: Any, b: Any) -> str:
    dtype = common_dtype(a, b)
    if any(not is_weak(x) and common_dtype(x) != dtype for x in (a, b)):
        raise Error(f"one branch gives {common_dtype(a)} and the other {common_dtype(b)}")
    return dtype


def _steps(length: Any) -> Value:
    calls.require(d.ge(count := as_dim(length), 0), "the length must not be negative", count)
    return arange(count)


def _shared_length(scanned: Sequence[Value]) -> Dim:
    if not scanned:
        raise Error("it needs xs or a length")
    if not all(x.ndim for x in scanned):
        raise ShapeError("a scalar has no axis to scan")
    for x in scanned[1:]:
        lengths = scanned[0]._shape[0], x._shape[0]
        calls.require(d.eq(*lengths), "the scanned axes must be equally long", *lengths)
    return scanned[0]._shape[0]


class _Trip(NamedTuple):
    """One trip of a loop, traced into a body that has yet to be finished."""

    body: Draft
    structure: trees.Structure
    initial: list[Value]
    following: list[Value]
    weak: list[bool]
    extra: Any


def _trip(
    call: Call,
    init: Any,
    path: Cond | None,
    step: Callable[[Draft, Any], tuple[Any, Any]],
    counters: Sequence[TensorType] = (),
) -> _Trip:
    """A Python number in `init` takes the dtype that a trip gives it, which needs another trace."""
    leaves, structure = trees.flatten(init)
    with call.adding():
        forms = [(common_dtype(x), is_weak(x)) for x in leaves]
    while True:
        with call.adding():
            initial = [_as(x, *form) for x, form in zip(leaves, forms, strict=True)]
        body = _body(call, "step", path)
        for counter in counters:
            body.input("", counter)
        carry = [Value(body, body.input("carry", TensorType(x._dtype, x._shape))) for x in initial]
        body.weak.update(x._ir for x, (_, weak) in zip(carry, forms, strict=True) if weak)
        with calls.tracing(body):
            returned, extra = step(body, structure.unflatten(carry))
        with call.adding(body):
            found = trees.leaves_like(structure, returned, "the carry")
            before, forms = (
                forms,
                [
                    (common_dtype(x, y), is_weak(y)) if weak else (dtype, weak)
                    for x, y, (dtype, weak) in zip(carry, found, forms, strict=True)
                ],
            )
            if forms == before:
                following = list(map(_kept, carry, found))
                return _Trip(body, structure, initial, following, [w for _, w in forms], extra)
        body.closed = True


def _as(operand: Any, dtype: str, weak: bool) -> Value:
    value = lift(operand, dtype)
    if weak and not is_weak(value):
        value._draft.weak.add(value._ir)
    return value


def _kept(before: Value, operand: Any) -> Value:
    """A carried value after a trip, in the type that it had before."""
    after = lift(operand, common_dtype(before, operand) if is_weak(operand) else None)
    if (after.dtype, after.ndim) != (before.dtype, before.ndim):
        raise ShapeError(f"the carry is {before._ir.type} before a step and {after._ir.type} after")
    for sizes in zip(before._shape, after._shape, strict=True):
        calls.require(d.eq(*sizes), "a step must keep the shape of the carry", *sizes)
    if after._shape == before._shape:
        return after
    return calls.wrapped(calls.writer().reshape(after._ir, before._shape))
