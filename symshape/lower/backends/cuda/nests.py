"""A nest of loops as a grid: a thread for each point, or a team of them for each reduction."""

from __future__ import annotations

from symshape.lower.backends.cuda.routine import CudaRoutine
from symshape.lower.backends.cuda.threads import TEAM, Thread, is_atomic, team
from symshape.lower.code import tree as c
from symshape.lower.loops.kernels import Nest
from symshape.lower.statements import cost_model
from symshape.lower.statements.ir import If, Let, Statements, While
from symshape.lower.statements.scopes import Scope
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


def schedule_nest(nest: Nest) -> CudaRoutine:
    return _in_teams(nest) if nest.outer_reductions() and not nest.serial else _pointwise(nest)


def _routine(
    thread: Thread, body: Statements, items: Dim, length: Dim = 0, across: bool = False
) -> CudaRoutine:
    names, needs = thread.routine, (thread.reductions, thread.checks_indices)
    return CudaRoutine(names.buffers, names.sizes, body, items, length, across, *needs)


def _pointwise(nest: Nest) -> CudaRoutine:
    thread = Thread(in_team=False)
    # Writes that may meet go in order, unless the hardware can combine them.
    ordered = frozenset() if all(map(is_atomic, nest.stores)) else nest.serial
    serial = [counter for counter in nest.loops if counter in ordered]
    parallel = [counter for counter in nest.loops if counter not in ordered]
    packs = not serial and not any(store.guard for store in nest.stores)
    with (
        thread.divided(parallel, nest.stores, packs=packs) as point,
        thread.serial(point, serial) as inside,
    ):
        for store in nest.stores:
            thread.store(store, inside)
    return _routine(thread, tuple(thread.root.body), thread.trips[0])


def _in_teams(nest: Nest) -> CudaRoutine:
    """An item holds all the points that share a reduction, so that none is computed twice."""
    depth, thread = nest.loops_outside_reductions(), Thread(in_team=True)
    outer, inner, item = nest.loops[:depth], nest.loops[depth:], thread.root
    extents = [counter.extent for counter in outer]
    item.counters = thread.unflatten(item, team("item"), outer, extents)
    if inner:
        with thread.divided(inner, nest.stores) as inside:
            for store in nest.stores:
                thread.store(store, inside)
        thread.only_if(team("stores"))
    else:
        alone = Scope(item)
        for store in nest.stores:
            thread.store(store, alone)
        first = c.binary("&&", team("stores"), c.equal(team("thread"), 0))
        item.body.append(If(first, tuple(alone.body)))
    given = map(c.Name, ("size", "spread", "phase", "partials"))
    start = c.call("ss_team", *given, thread.routine.size(items := d.prod(extents)))
    body = (
        Let(TEAM, c.Declared("ss_team"), start, mutable=True),
        While(team("busy"), tuple(item.body), team("advance")),
    )
    across = (
        bool(outer) and not inner and cost_model.runs_across(nest.outer_reductions(), outer[-1])
    )
    return _routine(thread, body, items, d.maximum(0, *thread.trips), across)
