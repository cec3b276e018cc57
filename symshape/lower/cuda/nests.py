"""A nest of loops as a grid: a thread for each point, or a team of them for each reduction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.lower.c.scopes import Scope, block
from symshape.lower.cuda.function import KernelFunction
from symshape.lower.cuda.statements import Statements, is_atomic
from symshape.lower.loops import weigh
from symshape.lower.loops.indices import Local, Variable
from symshape.lower.loops.ir import Expr, Nest, walk


class Emitted(NamedTuple):
    """A kernel, and what its grid is chosen from."""

    function: KernelFunction
    items: Dim
    length: Dim = 0  # of the longest loop that a team shares
    across: bool = False  # whether memory runs from one item to the next, not along that loop


def emit_nest(nest: Nest) -> Emitted:
    reductions = [e for e in walk(nest.stores) if e.kind == "reduce" and e.free <= set(nest.loops)]
    return _in_teams(nest, reductions) if reductions and not nest.serial else _pointwise(nest)


def _pointwise(nest: Nest) -> Emitted:
    statements = Statements(KernelFunction(), in_team=False)
    # Writes that may meet go in order, unless the hardware can combine them.
    ordered = frozenset() if all(map(is_atomic, nest.stores)) else nest.serial
    serial = [counter for counter in nest.loops if counter in ordered]
    parallel = [counter for counter in nest.loops if counter not in ordered]
    opening, point = statements.divided(parallel, nest.stores, packs=not serial)
    inside = statements.serial(point, serial)
    for store in nest.stores:
        statements.store(store, inside)
    statements.close_serial(inside, serial)
    statements.close(opening, point)
    statements.function.lines += statements.root.lines
    return Emitted(statements.function, statements.trips[0])


def _in_teams(nest: Nest, reductions: Sequence[Expr]) -> Emitted:
    """An item holds all the points that share a reduction, so that none is computed twice."""
    depth = min(max((nest.loops.index(v) + 1 for v in e.free), default=0) for e in reductions)
    outer, inner = nest.loops[:depth], nest.loops[depth:]
    statements = Statements(function := KernelFunction(), in_team=True)
    item, extents = statements.root, [counter.extent for counter in outer]
    item.counters = dict[Local, str](
        zip(outer, statements.unflatten(item, "team.item()", extents), strict=True)
    )
    if inner:
        opening, inside = statements.divided(inner, nest.stores)
        opening = f"if (team.stores()) {opening}"
    else:
        opening, inside = "if (team.stores() && team.thread() == 0)", Scope(item)
    for store in nest.stores:
        statements.store(store, inside)
    statements.close(opening, inside)
    team = f"ss_team team(size, spread, phase, partials, {function.size(d.prod(extents))})"
    function.lines += block(f"for ({team}; team.busy(); team.advance())", item.lines)
    across = bool(outer) and not inner and _runs_across(reductions, outer[-1])
    return Emitted(function, d.prod(extents), d.maximum(0, *statements.trips), across)


def _runs_across(reductions: Sequence[Expr], item: Variable) -> bool:
    along = sum(weigh.cost_as_innermost(e.args, e.loops[-1]) for e in reductions)
    return sum(weigh.cost_as_innermost(e.args, item) for e in reductions) < along
