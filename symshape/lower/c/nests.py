"""A nest of loops as work items, which are rows or tiles of lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.lower.c.expressions import Item
from symshape.lower.c.function import Function
from symshape.lower.c.scopes import Scope, Span, Tile, block
from symshape.lower.loops import weigh
from symshape.lower.loops.indices import Variable
from symshape.lower.loops.ir import Expr, Nest, walk

_LANES, _LANES_IF_STAGED, _LANES_IF_TRANSPOSED = 1024, 256, 64
_LEAST_SAVING = 8


class Schedule(NamedTuple):
    """The loops that count the items, those inside each, and the lanes that an item tiles."""

    outer: Sequence[Variable]
    inner: Sequence[Variable]
    lane: Variable | None = None
    lanes: int = 0


def schedule(nest: Nest) -> Schedule:
    loops = nest.loops
    parallel = [counter for counter in loops if counter not in nest.serial]
    serial = [counter for counter in loops if counter in nest.serial]
    if not loops or loops[-1] in nest.serial:
        return Schedule(parallel, serial)
    *outer, lane = parallel
    found = [e for e in walk(nest.stores) if e.kind == "reduce" and e.free <= set(loops)]
    if found and not _prefers_lanes([e for e in found if lane in e.free], lane):
        # An item holds all that shares a reduction, so that none is computed twice.
        depth = min(max((loops.index(v) + 1 for v in e.free), default=0) for e in found)
        return Schedule(loops[:depth], loops[depth:])
    for counter in reversed(outer):
        if lanes := _lanes_if_inside(nest.stores, counter, lane):
            return Schedule([c for c in outer if c != counter], [*serial, counter], lane, lanes)
    return Schedule(outer, serial, lane, _LANES)


def _prefers_lanes(reductions: Sequence[Expr], lane: Variable) -> bool:
    across = sum(weigh.cost_as_innermost(e.args, lane) for e in reductions)
    return across < sum(weigh.cost_as_innermost(e.args, e.loops[-1]) for e in reductions)


def _lanes_if_inside(stores: Sequence[Expr], counter: Variable, lane: Variable) -> int:
    """The width of a tile, if running this loop inside it would save work or cache misses."""
    varying = [e for e in weigh.outside_reductions(stores) if lane in e.free]
    shared = (e for e in varying if counter not in e.free and e.kind != "load")
    if sum(map(weigh.own_cost, shared)) >= _LEAST_SAVING:
        return _LANES_IF_STAGED
    for load in (e for e in varying if e.kind == "load" and not e.lookups):
        if weigh.access_cost(load, lane) == weigh.FAR and weigh.step_of(load, counter) == 1:
            return _LANES_IF_TRANSPOSED
    return 0


def emit_nest(function: Function, nest: Nest) -> None:
    outer, inner, lane, lanes = schedule(nest)
    work = weigh.work(nest.stores, nest.loops)
    function.work = d.add(function.work, work)
    item = Item(function, nest.stores)
    item.may_share = not nest.serial and bool(inner or any(e.loops for e in walk(nest.stores)))
    item.scope.counters = {counter: function.fresh("i") for counter in outer}
    counts: dict[str, Dim] = {item.scope.counters[counter]: counter.extent for counter in outer}
    if lane is not None and isinstance(lane.extent, int) and lane.extent <= lanes:
        item.tile = Tile(item.whole(lane), max(lane.extent, 1))
    elif lane is not None:
        item.tile = Tile(Span(lane, "low", "high"), lanes)
        counts["tile"] = d.ceildiv(lane.extent, lanes)
        end = f"ss_min(low + {lanes}, {function.size(lane.extent)})"
        item.scope.lines.append(f"const int64_t low = {lanes}*tile, high = {end};")
    _stores(item, nest, inner)
    texts = {name: function.size(count) for name, count in counts.items()}
    together = f"ss_together(t, items, {function.size(work)})" if item.may_share else None
    function.add_block(for_each_item(texts, item.scope.lines, together))


def _stores(item: Item, nest: Nest, inner: Sequence[Variable]) -> None:
    item.prepare(nest.stores, item.scope, inner)
    spans = [*map(item.whole, inner), *([item.tile.span] if item.tile else [])]
    if not spans:
        alone = Scope(item.scope)
        for store in nest.stores:
            item.store(store, alone)
        item.scope.add_block("if (!together || t->id == 0)" if item.may_share else "", alone.lines)
        return
    *plain, last = [item.shared(spans[0], item.scope), *spans[1:]]
    nested = any(e.kind == "reduce" and last.variable in e.free for e in walk(nest.stores))
    if item.tile is None and (nested or last.variable in nest.serial):
        with item.loops(item.scope, [*plain, last]) as point:
            for store in nest.stores:
                item.store(store, point)
        return
    with item.loops(item.scope, plain) as row:
        item.prepare(nest.stores, row, [] if item.tile else [last.variable])
        with item.vector_loop(row, last, over_tile=item.tile is not None) as loop:
            for store in nest.stores:
                item.store(store, loop)


def for_each_item(
    counts: dict[str, str], lines: list[str], together: str | None = None
) -> list[str]:
    """A loop over this thread's items, with counters that turn over like an odometer's."""
    total = "*".join(f"({count})" for count in counts.values())
    head = [f"const int64_t items = (int64_t){total or 1};"]
    head += [f"const int together = {together};"] if together else []
    head.append(f"const ss_range mine = ss_share(t, {'!together' if together else 1}, 0, items);")
    rest, advance = "mine.first", list[str]()
    for position, (name, count) in reversed(list(enumerate(counts.items()))):
        head.append(f"int64_t {name} = {f'ss_mod({rest}, {count})' if position else rest};")
        rest = f"ss_floordiv({rest}, {count})"
    for position, (name, count) in enumerate(counts.items()):
        turn = block(f"if (++{name} == {count})", [f"{name} = 0;", *advance])
        advance = turn if position else [f"{name}++;"]
    opening = "for (int64_t item = mine.first; item < mine.end; item++)"
    return [*head, *block(opening, [*lines, *advance])]
