"""Gradients of a function, written into the graph that is being traced."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from symshape.base.errors import Error, ShapeError
from symshape.dsl import calls, trees
from symshape.dsl.operands import lift
from symshape.dsl.value import Value
from symshape.rewriting.gradients.tape import pull_back


def stop_gradient(x: Any) -> Any:
    """`x`, which may be nested, as a constant to `grad` and `vjp`."""
    leaves, structure = trees.flatten(x)
    return structure.unflatten(map(_stopped, leaves))


def _stopped(x: Any) -> Any:
    if not isinstance(x, Value) or not x._dtype.is_float:
        return x
    with calls.Call("stop_gradient", [x]).adding():
        return _copy("StopGradient", x)


def _copy(op: str, x: Any) -> Value:
    copy = calls.node(op, lift(x))
    if calls.is_weak(x):
        copy._draft.weak.add(copy._ir)
    return copy


def differentiate(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    positions: Sequence[int],
    has_aux: bool,
) -> tuple[Any, Any]:
    """What the function returns, and its gradient in each of the arguments at `positions`."""
    call = calls.Call("grad", trees.flatten((args, kwargs))[0], needs_graph=True)
    leaves, structure = trees.flatten(tuple(args[position] for position in positions))
    with call.adding():
        # Copies, since the function may also reach the same values by other ways.
        sources = [_copy("Identity", leaf) for leaf in leaves]
        for source in sources:
            if not source._dtype.is_float:
                raise Error(f"only floats have gradients, and an argument is {source._ir.type}")
    draft, given = call.draft, dict(zip(positions, structure.unflatten(sources), strict=True))
    start = len(draft.graph.nodes)
    with calls.tracing(draft):
        returned = function(*(given.get(i, arg) for i, arg in enumerate(args)), **kwargs)
    with call.adding() as w:
        y = _scalar(returned, has_aux)._ir
        forward = draft.graph.nodes[start:]
        totals = {y: w.fill((), 1, y.dtype)}
        pull_back(draft, forward, totals, [x._ir for x in sources])
        found = [totals.get(x._ir) or w.fill(x._shape, 0, x._dtype) for x in sources]
        draft.sweep(start + len(forward), found)
        gradients = [calls.wrapped(draft.name(value, "grad")) for value in found]
    return returned, structure.unflatten(gradients)


def _scalar(returned: Any, has_aux: bool) -> Value:
    if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise Error("with has_aux, the function must return a scalar and one more result")
    first = returned[0] if has_aux else returned
    if first is None or isinstance(first, tuple | list | Mapping):
        raise Error("the function must return one scalar; has_aux=True allows a second result")
    y = lift(first)
    if y.ndim or not y._dtype.is_float:
        raise ShapeError(f"the function must return a float scalar, not {y._ir.type}")
    return y
