"""Reductions: along a row to one number, or for all the lanes of a tile at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from symshape.ir import dims as d
from symshape.lower.c.scopes import Scope, Span
from symshape.lower.loops import weigh
from symshape.lower.loops.indices import Variable
from symshape.lower.loops.ir import Expr, walk
from symshape.lower.loops.scalars import C_TYPES, identity, operation

if TYPE_CHECKING:
    from symshape.lower.c.expressions import Item

_BLOCK = 1024  # terms of a float32 sum that are added as floats
_LEAST_KEPT_COST = 6
_EXTREMES = {"Max": "ss_greatest", "Min": "ss_least"}


def _combined(expr: Expr, a: str, b: str) -> str:
    return operation(expr.detail, expr.dtype, expr.dtype, [a, b])


def _is_float_sum(expr: Expr) -> bool:
    return (expr.dtype, expr.detail) == ("float32", "Add")


def _spans(item: Item, expr: Expr, scope: Scope) -> list[Span]:
    first, *rest = map(item.whole, expr.loops)
    return [item.shared(first, scope), *rest]


def _combine_threads(item: Item, scope: Scope, *arguments: object) -> None:
    if item.may_share and scope is item.scope:
        scope.lines.append(f"if (together) SS_COMBINE({', '.join(map(str, arguments))});")


def along_row(item: Item, expr: Expr, scope: Scope) -> str:
    (term,), total = expr.args, item.function.fresh("total")
    item.prepare([term], scope, expr.loops)
    c_type = "double" if _is_float_sum(expr) else C_TYPES[expr.dtype]
    scope.lines.append(f"{c_type} {total} = {identity(expr.detail, expr.dtype)};")
    *outer, inner = _spans(item, expr, scope)
    wanted_outside = item.worth_keeping
    with item.loops(scope, outer) as row:
        item.prepare([term], row, [inner.variable])
        item.worth_keeping = set() if outer else _needed_again(item.roots, expr)
        if _is_float_sum(expr):
            _sum_in_blocks(item, term, row, inner, total)
        elif expr.dtype == "float32" and expr.detail in _EXTREMES:
            seen = item.function.fresh("seen")
            row.lines.append(f"ss_extremes {seen} = ss_just({total});")
            with item.vector_loop(row, inner) as loop:
                loop.lines.append(f"ss_include(&{seen}, {item.value(term, loop)});")
            row.lines.append(f"{total} = {_EXTREMES[expr.detail]}({seen});")
        else:
            with item.vector_loop(row, inner) as loop:
                loop.lines.append(f"{total} = {_combined(expr, total, item.value(term, loop))};")
    item.worth_keeping = wanted_outside
    _combine_threads(item, scope, c_type, f"&{total}", 1, 1, _combined(expr, "a", "b"))
    return total


def _sum_in_blocks(item: Item, term: Expr, scope: Scope, span: Span, total: str) -> None:
    """The terms are stored, since a compiler may not reorder a sum of floats to vectorise it."""
    start, end, terms = map(item.function.fresh, ("start", "end", "terms"))
    blocks = Scope(scope, rows=scope.rows)
    blocks.lines.append(f"const int64_t {end} = ss_min({span.end}, {start} + {_BLOCK});")
    if term.kind == "load" and len(term.dims) == 1 and weigh.step_of(term, span.variable) == 1:
        offset = item.index(term.dims[0], term, Scope(blocks, {span.variable: start}))
        terms = f"{item.function.buffer(term.detail)} + ({offset})"
    else:
        with item.vector_loop(blocks, Span(span.variable, start, end)) as loop:
            element = item.value(term, loop)
            if term in loop.kept:
                terms = f"{loop.kept[term]} + {start}"
            else:
                blocks.lines.append(f"float {terms}[{_BLOCK}];")
                loop.lines.append(f"{terms}[{loop.name} - {start}] = {element};")
    blocks.lines.append(f"{total} += ss_sum({terms}, {end} - {start});")
    item.finish_staging(scope)
    opening = f"for (int64_t {start} = {span.first}; {start} < {span.end}; {start} += {_BLOCK})"
    scope.add_block(opening, blocks.lines)


def _needed_again(roots: Sequence[Expr], reduction: Expr) -> set[Expr]:
    """The costly parts of a term that a later pass over the row reads too, as softmax's does."""
    variable: Variable = reduction.loops[-1]
    earlier = {e for e in walk(reduction.args) if e.kind == "reduce"}
    later = set(walk(roots, lambda e: e is not reduction and e not in earlier))
    parts = walk(reduction.args, lambda e: e not in later and variable in e.free)
    return {e for e in parts if e in later and weigh.cost_along(e, variable) >= _LEAST_KEPT_COST}


def across_lanes(item: Item, expr: Expr, scope: Scope) -> str:
    assert item.tile is not None
    (term,), totals, (span, most) = expr.args, item.function.fresh("totals"), item.tile
    item.prepare([term], scope, expr.loops)
    count = d.prod(counter.extent for counter in expr.loops)
    long_sum = _is_float_sum(expr) and d.le(count, _BLOCK // 8) is not True
    c_type = "double" if long_sum else C_TYPES[expr.dtype]
    scope.lines.append(f"{c_type} {totals}[{most}];")
    with item.vector_loop(scope, span, over_tile=True) as loop:
        loop.lines.append(f"{totals}[{item.lane(loop)}] = {identity(expr.detail, expr.dtype)};")
    with (
        item.loops(scope, _spans(item, expr, scope)) as point,
        item.vector_loop(point, span, over_tile=True) as loop,
    ):
        total, element = f"{totals}[{item.lane(loop)}]", item.value(term, loop)
        loop.lines.append(f"{total} = {_combined(expr, total, element)};")
    length = f"{span.end} - {span.first}"
    _combine_threads(item, scope, c_type, totals, length, most, _combined(expr, "a", "b"))
    return totals
