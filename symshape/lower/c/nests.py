"""A nest of loops as work items, which are rows or tiles of lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from symshape.ir import dims as d
from symshape.lower.c.expressions import Item, gathers
from symshape.lower.c.function import Function
from symshape.lower.c.scopes import Scope, Span, Tile, block, counting
from symshape.lower.loops import weigh
from symshape.lower.loops.indices import Variable
from symshape.lower.loops.ir import Expr, Nest, walk

_LANES, _LANES_IF_TRANSPOSED = 1024, 64
_LANES_IF_GATHERING = 16384  # enough to come back to the cache lines that a gather has fetched
_LEAST_SAVING = 4


class Schedule(NamedTuple):
    """The loops that count the items, those inside each, and the lanes that an item tiles.

    Where the lanes are serial, one item takes all their tiles, for each of the `turns`, in order.
    """

    outer: Sequence[Variable]
    inner: Sequence[Variable]
    lane: Variable | None = None
    lanes: int = 0
    turns: Sequence[Variable] = ()


def schedule(nest: Nest) -> Schedule:
    loops = nest.loops
    if not loops:
        return Schedule((), ())
    *others, lane = loops
    outer = [counter for counter in others if counter not in nest.serial]
    serial = [counter for counter in others if counter in nest.serial]
    found = [e for e in walk(nest.stores) if e.kind == "reduce" and e.free <= set(loops)]
    if found and not _prefers_lanes([e for e in found if lane in e.free], lane):
        # An item holds all that shares a reduction, so that none is computed twice.
        depth = min(max((loops.index(v) + 1 for v in e.free), default=0) for e in found)
        return Schedule(loops[:depth], loops[depth:])
    inner, turns = ([], serial) if lane in nest.serial else (serial, [])
    for counter in reversed(outer):
        if lanes := _lanes_if_inside(nest.stores, counter, lane):
            outer.remove(counter)
            return Schedule(outer, [counter, *inner], lane, lanes, turns)
    return Schedule(outer, inner, lane, _LANES, turns)


def _prefers_lanes(reductions: Sequence[Expr], lane: Variable) -> bool:
    across = sum(weigh.cost_as_innermost(e.args, lane) for e in reductions)
    return across < sum(weigh.cost_as_innermost(e.args, e.loops[-1]) for e in reductions)


def _lanes_if_inside(stores: Sequence[Expr], counter: Variable, lane: Variable) -> int:
    """The width of a tile, if running this loop inside it would save work or cache misses."""
    varying = [e for e in weigh.outside_reductions(stores) if lane in e.free]
    shared = (e for e in varying if counter not in e.free and e.kind != "load")
    if sum(map(weigh.own_cost, shared)) >= _LEAST_SAVING:
        return _LANES_IF_GATHERING if any(gathers(e, lane) for e in varying) else _LANES
    for load in (e for e in varying if e.kind == "load" and not e.lookups):
        if weigh.access_cost(load, lane) == weigh.FAR and weigh.step_of(load, counter) == 1:
            return _LANES_IF_TRANSPOSED
    return 0


def emit_nest(function: Function, nest: Nest) -> None:
    outer, inner, lane, lanes, turns = schedule(nest)
    work = weigh.work(nest.stores, nest.loops)
    function.work = d.add(function.work, work)
    item = Item(function, nest.stores)
    reduces = any(expr.loops for expr in walk(nest.stores))
    item.may_share = inner[0] not in nest.serial if inner else reduces
    names = item.scope.counters = {counter: function.fresh("i") for counter in (*outer, *turns)}
    counts = {names[counter]: function.size(counter.extent) for counter in outer}
    in_order = {names[counter]: function.size(counter.extent) for counter in turns}
    if lane is not None and isinstance(lane.extent, int) and lane.extent <= lanes:
        item.tile = Tile(item.whole(lane), max(lane.extent, 1))
    elif lane is not None:
        item.tile = Tile(Span(lane, "low", "high"), lanes)
        tiles = function.size(d.ceildiv(lane.extent, lanes))
        (in_order if lane in nest.serial else counts)["tile"] = tiles
        end = f"ss_min(low + {lanes}, {function.size(lane.extent)})"
        item.scope.lines.append(f"const int64_t low = {lanes}*tile, high = {end};")
    _stores(item, nest, inner)
    lines = item.scope.lines
    for name, count in reversed(in_order.items()):
        lines = block(counting(name, "0", count), lines)
    together = f"ss_together(t, items, {function.size(work)})" if item.may_share else None
    function.add_block(for_each_item(counts, lines, together))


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
    scatters = last.variable in nest.serial
    with item.loops(item.scope, plain) as row:
        item.prepare(nest.stores, row, [] if item.tile else [last.variable])
        if scatters and last.variable in (update := nest.stores[0].args[0]).free:
            item.array(update, row)
            item.finish_staging(row)
        with item.vector_loop(row, last, over_tile=item.tile is not None) as loop:
            loop.scalar = scatters
            for store in nest.stores:
                item.store(store, loop)


def for_each_item(
    counts: dict[str, str], lines: list[str], together: str | None = None
) -> list[str]:
    """A loop over this thread's items, with counters that turn over like an odometer's."""
    total = "*".join(f"({count})" for count in counts.values())
    head = [f"const int64_t items = (int64_t){total or 1};"]
    head += [f"const int together = {together};"] if together else []
    rest, start, advance = "mine.first", list[str](), list[str]()
    for position, (name, count) in reversed(list(enumerate(counts.items()))):
        start.append(f"int64_t {name} = {f'ss_mod({rest}, {count})' if position else rest};")
        rest = f"ss_floordiv({rest}, {count})"
    for position, (name, count) in enumerate(counts.items()):
        turn = block(f"if (++{name} == {count})", [f"{name} = 0;", *advance])
        advance = turn if position else [f"{name}++;"]
    each = block("for (int64_t item = mine.first; item < mine.end; item++)", [*lines, *advance])
    claim = f"ss_claim(t, {'!together' if together else 1}, items, &mine)"
    return [*head, *block(f"for (ss_claimed mine = {{0}}; {claim};)", [*start, *each])]
