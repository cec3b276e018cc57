"""Rough costs, for choosing the order of loops and whether threads are worth waking."""

from __future__ import annotations

from collections.abc import Iterable

from symshape.ir import dims as d
from symshape.ir.dims import Dim, nodes
from symshape.lower.loops.indices import Variable, stride
from symshape.lower.loops.ir import Expr, walk

FAR = 8  # an access that touches another cache line at each step
_CHEAP_OPS = {
    *("Identity", "Cast", "Add", "Sub", "Mul", "Neg", "Abs", "Sign", "Max", "Min", "Where"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "Not", "And", "Or"),
    *("Xor", "BitwiseNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Round", "Ceil", "Floor"),
}


def own_cost(expr: Expr) -> int:
    if expr.kind == "apply" and expr.detail not in _CHEAP_OPS:
        return 4 if expr.detail in ("Div", "Reciprocal", "Sqrt") else 12
    return {"constant": 0, "check": 4}.get(expr.kind, 1)


def outside_reductions(roots: Iterable[Expr]) -> list[Expr]:
    """The expressions down to the first reductions, and those too."""
    return list(walk(roots, lambda expr: expr.kind != "reduce"))


def cost_along(expr: Expr, variable: Variable) -> int:
    """The cost of what has to be computed again when the variable changes."""
    return sum(
        own_cost(e) for e in walk([expr], lambda e: variable in e.free) if variable in e.free
    )


def work(roots: Iterable[Expr], loops: Iterable[Variable]) -> Dim:
    """About how many simple operations these expressions take over some loops."""
    loops, roots = tuple(loops), tuple(roots)
    flat = sum(map(own_cost, outside_reductions(roots)))
    total = d.mul(flat, d.prod(counter.extent for counter in loops))
    for expr in walk(roots):
        if expr.kind == "reduce":
            each = 1 + sum(map(own_cost, outside_reductions(expr.args)))
            total = d.add(total, d.prod([each, *(v.extent for v in (*expr.free, *expr.loops))]))
    return total


def step_of(access: Expr, variable: Variable) -> Dim | None:
    """How far a load or a store moves with each step of a loop, if that is always the same."""
    if any(variable in definition.free for _, definition in access.lookups):
        return None
    return stride(access.dims[0], variable)


def access_cost(access: Expr, variable: Variable) -> int:
    step = step_of(access, variable)
    if isinstance(step, int):
        return 1 if step in (0, 1) else 2 if abs(step) <= 4 else FAR
    return 1 if isinstance(step, nodes.Select) else FAR  # a select is a broadcast, so 0 or 1


def cost_as_innermost(roots: Iterable[Expr], variable: Variable) -> float:
    """How slowly memory is read and written if this is the loop that gets vectorised."""
    accesses = (e for e in walk(roots) if e.kind in ("load", "store"))
    cost = 1 + sum(access_cost(access, variable) for access in accesses)
    extent = variable.extent
    return cost * (1 + 16 / max(extent, 1) if isinstance(extent, int) else 1.1)
