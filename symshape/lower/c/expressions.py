"""Expressions as C statements, each in the outermost scope that binds its variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import sympy

from symshape.ir.dims import Dim
from symshape.lower.c import reductions
from symshape.lower.c.function import Function
from symshape.lower.c.scopes import Loop, Scope, Span, Tile, counting
from symshape.lower.loops import weigh
from symshape.lower.loops.indices import Lookup, Variable, locals_in, stride
from symshape.lower.loops.ir import Expr
from symshape.lower.loops.scalars import C_TYPES, literal, operation

_LEAST_STAGED_COST = 3
# A chain of `?:` tends to become branches before the compiler tries to vectorise it.
_PICKS = {
    "Where": "ss_pick({0} != 0, {1}, {2})",
    "Max": "ss_pick(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "Min": "ss_pick(({0} < {1}) | ({0} != {0}), {0}, {1})",
}


def register_type(dtype: str) -> str:
    """A bool as wide as a float lets both share a vector's lanes."""
    return "int32_t" if dtype == "bool" else C_TYPES[dtype]


def gathers(expr: Expr, lane: Variable) -> bool:
    return expr.kind == "load" and any(lane in check.free for _, check in expr.lookups)


class Item:
    """The statements of one work item, which is the unit that threads divide among them."""

    def __init__(self, function: Function, roots: Sequence[Expr], tile: Tile | None = None) -> None:
        self.function, self.roots, self.tile = function, roots, tile
        self.scope = Scope(None)
        self.may_share = False  # whether `together` is defined: see ss_together
        self.products: dict[int, Callable[[str, str], str]] = {}  # from a row and a column
        self.worth_keeping: set[Expr] = set()

    def whole(self, variable: Variable) -> Span:
        return Span(variable, "0", self.function.size(variable.extent))

    def shared(self, span: Span, scope: Scope) -> Span:
        """This thread's part of a loop, if all threads work on the item together."""
        if not (self.may_share and scope is self.scope):
            return span
        part = self.function.fresh("part")
        scope.lines.append(
            f"const ss_range {part} = ss_share(t, together, {span.first}, {span.end});"
        )
        return Span(span.variable, f"{part}.first", f"{part}.end")

    @contextmanager
    def loops(self, scope: Scope, spans: Sequence[Span]) -> Iterator[Scope]:
        """Plain loops, outermost first."""
        if not spans:
            yield scope
            return
        name = self.function.fresh("i")
        inner = Scope(scope, {spans[0].variable: name})
        with self.loops(inner, spans[1:]) as innermost:
            yield innermost
        self.finish_staging(scope)
        scope.add_block(counting(name, *spans[0][1:]), inner.lines)

    @contextmanager
    def vector_loop(self, scope: Scope, span: Span, over_tile: bool = False) -> Iterator[Loop]:
        """An innermost loop, unless it turns out to hold a reduction's."""
        loop = self._open(scope, span, over_tile)
        yield loop
        self.finish_staging(scope)
        loop.close()

    def _open(self, scope: Scope, span: Span, over_tile: bool) -> Loop:
        return Loop(
            scope, {span.variable: self.function.fresh("j")}, span=span, over_tile=over_tile
        )

    def finish_staging(self, scope: Scope) -> None:
        if (staging := scope.staging) is not None:
            scope.staging = None
            staging.close()

    def prepare(
        self, roots: Iterable[Expr], scope: Scope, opening: Iterable[Variable] = ()
    ) -> None:
        """Emit the reductions that come before the loops that are about to open."""
        loops = set(opening)
        for expr in weigh.outside_reductions(roots):
            if expr.kind == "reduce" and loops.isdisjoint(expr.free):
                if all(map(scope.counter, expr.free)):
                    self.value(expr, scope)
                else:
                    self.array(expr, scope)

    def value(self, expr: Expr, scope: Scope) -> str:
        if expr.kind == "constant":
            return literal(expr.detail, expr.dtype)
        home = scope.home(expr.free)
        if expr not in home.values:
            home.values[expr] = self._computed(expr, home)
        return home.values[expr]

    def lane(self, loop: Loop) -> str:
        assert self.tile is not None
        return f"{loop.name} - {self.tile.span.first}".removesuffix(" - 0")

    def array(self, expr: Expr, scope: Scope) -> str:
        """An expression at every lane of the tile."""
        assert self.tile is not None
        home = scope.home(expr.free - {self.tile.span.variable})
        if expr in home.arrays:
            return home.arrays[expr]
        if expr.kind == "reduce":
            home.arrays[expr] = reductions.across_lanes(self, expr, home)
            return home.arrays[expr]
        self.prepare([expr], home)
        loop = home.staging = home.staging or self._open(home, self.tile.span, over_tile=True)
        name = self.function.scratch("lanes", register_type(expr.dtype), self.tile.most)
        element = self.value(expr, loop)
        loop.lines.append(f"{name}[{self.lane(loop)}] = {element};")
        home.arrays[expr] = name
        return name

    def _computed(self, expr: Expr, scope: Scope) -> str:
        loop = scope if isinstance(scope, Loop) else None
        if loop and loop.over_tile and self._is_staged(expr, loop):
            text = f"{self.array(expr, loop.outside)}[{self.lane(loop)}]"
        elif loop and not loop.over_tile and expr in loop.outside.rows:
            text = f"{loop.outside.rows[expr]}[{loop.name}]"
        elif loop and loop.over_tile and not loop.scalar and gathers(expr, loop.span.variable):
            text = f"{self._gathered(expr, loop)}[{self.lane(loop)}]"
        elif expr.kind == "reduce":
            text = reductions.along_row(self, expr, scope)
        else:
            text = self._formula(expr, scope)
        name = self.function.fresh("v")
        scope.lines.append(f"const {register_type(expr.dtype)} {name} = {text};")
        if (
            loop
            and not loop.over_tile
            and expr in self.worth_keeping
            and expr not in loop.outside.rows
        ):
            row = self.function.scratch("row", C_TYPES[expr.dtype], loop.span.variable.extent)
            loop.lines.append(f"{row}[{loop.name}] = {name};")
            loop.kept[expr] = row
        return name

    def _gathered(self, load: Expr, reader: Loop) -> str:
        """Scattered elements, copied into an array so that the loop that reads them vectorises."""
        assert self.tile is not None
        name = self.function.scratch("lanes", register_type(load.dtype), self.tile.most)
        loop = reader.gathers = reader.gathers or self._open(reader.outside, reader.span, True)
        loop.scalar = True
        element = self.value(load, loop)
        loop.lines.append(f"{name}[{self.lane(loop)}] = {element};")
        return name

    def _is_staged(self, expr: Expr, loop: Loop) -> bool:
        """Whether the loops around this one would only compute the same lanes again."""
        lane = loop.span.variable
        repeated = loop.outside.home(expr.free - {lane}) is not loop.outside
        if expr.kind == "reduce" or (expr in loop.outside.arrays and not loop.outside.staging):
            return True
        return repeated and weigh.cost_along(expr, lane) >= _LEAST_STAGED_COST

    def _formula(self, expr: Expr, scope: Scope) -> str:
        args = [self.value(arg, scope) for arg in expr.args]
        if expr.kind == "apply":
            for _, check in expr.lookups:
                self.value(check, scope)
            if expr.dtype == "float32" and expr.detail in _PICKS:
                return _PICKS[expr.detail].format(*args)
            source = expr.args[-1 if expr.detail == "Where" else 0].dtype
            return operation(expr.detail, source, expr.dtype, args)
        if expr.kind == "index":
            return self.index(expr.dims[0], expr, scope)
        if expr.kind == "test":
            return self._guard(expr.dims, expr, scope)
        if expr.kind == "product":
            return self.products[expr.detail](*(self.index(dim, expr, scope) for dim in expr.dims))
        return self._load(expr, scope) if expr.kind == "load" else self._check(expr, args[0], scope)

    def index(self, dim: Dim, owner: Expr, scope: Scope, at: str | None = None) -> str:
        """`at` stands for the counter of the innermost loop."""

        def local(atom: sympy.Expr) -> str | None:
            if isinstance(atom, Lookup):
                return self.value(dict(owner.lookups)[atom], scope)
            if isinstance(atom, Variable):
                return at if at and atom in scope.counters else scope.counter(atom)
            return None

        return self.function.size(dim, local)

    def store(self, expr: Expr, scope: Scope) -> None:
        buffer, combine = expr.detail
        element = self.value(expr.args[0], scope)
        place = f"{self.function.buffer(buffer)}[{self.index(expr.dims[0], expr, scope)}]"
        if combine:
            element = operation(combine, expr.dtype, expr.dtype, [place, element])
        scope.lines.append(f"{place} = {element};")

    def _flag(self, dim: Dim, owner: Expr, scope: Scope) -> str | None:
        """A guard that changes at most once in a loop is decided for a whole segment of it."""
        if not isinstance(scope, Loop):
            return None
        variable, used = scope.span.variable, locals_in(dim)
        slope = stride(dim, variable)
        if not isinstance(slope, int) or any(
            s in used and variable in e.free for s, e in owner.lookups
        ):
            return None
        call = f" = ss_holds({self.index(dim, owner, scope, 'from')}, {slope}, from, &to);"
        name = next((name for name, line in scope.segment.items() if line.endswith(call)), None)
        name = name or self.function.fresh("holds")
        scope.segment[name] = f"const int32_t {name}{call}"
        return name

    def _guard(self, dims: Iterable[Dim], owner: Expr, scope: Scope) -> str:
        return " & ".join(
            self._flag(dim, owner, scope) or f"({self.index(dim, owner, scope)} >= 0)"
            for dim in dims
        )

    def _load(self, expr: Expr, scope: Scope) -> str:
        offset, *guard = expr.dims
        buffer, c_type = self.function.buffer(expr.detail), C_TYPES[expr.dtype]
        if not guard:
            return f"{buffer}[{self.index(offset, expr, scope)}]"
        holds = self._guard(guard, expr, scope)
        if not isinstance(scope, Loop) or not all(self._flag(dim, expr, scope) for dim in guard):
            return f"{holds} ? {buffer}[{self.index(offset, expr, scope)}] : 0"
        source, step = self.function.fresh("source"), weigh.step_of(expr, scope.span.variable)
        if isinstance(step, int) and 0 <= step <= 4:
            buffer += f" + ({self.index(offset, expr, scope, 'from')})"
            position = f"({scope.name} - from)*{step}".removesuffix("*1") if step else "0"
        else:
            position = f"({self.index(offset, expr, scope)}) & -(int64_t)({holds})"
        scope.segment[source] = (
            f"const {c_type} *const {source} = {holds} ? {buffer} : (const {c_type} *)ss_zeros;"
        )
        return f"{source}[{position}]"

    def _check(self, expr: Expr, position: str, scope: Scope) -> str:
        size, bad = f"({self.index(expr.dims[0], expr, scope)})", self.function.fresh("bad")
        outside = f"(uint64_t)((int64_t){position} + {size}) >= (uint64_t)(2*(int64_t){size})"
        scope.lines.append(f"const int64_t {bad} = {outside};")
        guard = self._guard(expr.dims[1:], expr, scope)
        matters = f"({bad} & {guard})" if guard else bad
        if isinstance(scope, Loop):  # a call would keep the loop from vectorising
            found, culprit = self.function.fresh("faulty"), self.function.fresh("culprit")
            scope.outside.lines.append(f"int64_t {found} = 0, {culprit} = INT64_MIN;")
            scope.lines.append(f"{found} |= {matters};")
            scope.lines.append(
                f"{culprit} = ss_max({culprit}, {matters} ? {position} : INT64_MIN);"
            )
            scope.after.append(f"if ({found}) ss_fault(t, {culprit}, {size});")
        else:
            scope.lines.append(f"if ({matters}) ss_fault(t, {position}, {size});")
        return f"({position} + ({position} < 0 ? {size} : 0)) & ({bad} - 1)"
