"""Expressions as one thread's statements, each in the outermost scope that binds its variables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import sympy

from symshape.ir import dims as d
from symshape.ir.dims import Dim, nodes
from symshape.lower.c.scopes import Scope, counting
from symshape.lower.cuda.function import STORED_TYPES, KernelFunction
from symshape.lower.loops import weigh
from symshape.lower.loops.indices import Local, Lookup, Variable, locals_in
from symshape.lower.loops.ir import Expr, walk
from symshape.lower.loops.scalars import C_TYPES, identity, literal, operation
from symshape.runtime.cuda.grid import PACK

_ATOMIC_DTYPES = ("float32", "float64", "int32", "int64")
# CUDA has no flag that makes signed arithmetic wrap. A uint16 is promoted to a signed int.
_WRAPPING_TYPES = {"uint16": "uint32_t", "int32": "uint32_t", "int64": "uint64_t"}


@dataclass(eq=False, kw_only=True)
class Lanes(Scope):
    """An unrolled loop over the elements of a pack. Memory is read before it, and written after."""

    variable: Variable
    start: Scope  # where the variable is at the pack's first element
    lane: str
    count: str
    after: list[str] = field(default_factory=list)


def is_atomic(store: Expr) -> bool:
    return bool(store.detail[1] == "Add" and store.dtype in _ATOMIC_DTYPES)


def _operation(op: str, source: str, result: str, operands: Sequence[str]) -> str:
    if op in ("Add", "Sub", "Mul", "Neg") and source in _WRAPPING_TYPES:
        operands = [f"({_WRAPPING_TYPES[source]}){operand}" for operand in operands]
    return operation(op, source, result, operands)


def _moves_in_packs(roots: Sequence[Expr], variable: Variable) -> bool:
    """Whether a thread should take several steps at once: only if they stay coalesced."""
    if isinstance(variable.extent, int) and variable.extent % PACK and variable.extent < 1024:
        return False

    def suits(expr: Expr) -> bool:
        if expr.kind not in ("load", "store"):
            return expr.kind != "reduce"
        step = weigh.step_of(expr, variable)
        if expr.kind == "store":
            return step == 1 and not expr.detail[1]
        guarded = any(variable in locals_in(dim) for dim in expr.dims[1:])
        return (step == 1 or isinstance(step, nodes.Select)) and not guarded  # a broadcast: 0 or 1

    return all(suits(e) for e in walk(roots, lambda e: variable in e.free) if variable in e.free)


class Statements:
    """`root` is the scope of one item if `in_team`, and else of the whole kernel."""

    def __init__(self, function: KernelFunction, in_team: bool) -> None:
        self.function, self.in_team = function, in_team
        self.root = Scope(None)
        self.trips: list[Dim] = []  # of each loop that threads divide among them

    def unflatten(self, scope: Scope, flat: str, extents: Sequence[Dim]) -> list[str]:
        """A counter for each extent, outermost first."""
        names = [self.function.fresh("i") for _ in extents]
        for position in reversed(range(len(names))):
            size = f"({self.function.size(extents[position])})"
            text = f"{flat} % {size}" if position else flat
            scope.lines.append(f"const int64_t {names[position]} = {text};")
            flat = f"{flat} / {size}"
        return names

    def divided(
        self, loops: Sequence[Variable], roots: Sequence[Expr], packs: bool = True
    ) -> tuple[str, Scope]:
        """The opening of one loop over all of these, which threads take in turns, and its inside.

        Close it with `close`.
        """
        packed = packs and bool(loops) and _moves_in_packs(roots, loops[-1])
        extents = [counter.extent for counter in loops]
        if packed:
            extents[-1] = d.ceildiv(extents[-1], PACK)
        self.trips.append(d.prod(extents))
        at, owner = self.function.fresh("at"), "team." if self.in_team else "ss_"
        end = self.function.size(self.trips[-1])
        opening = f"for (int64_t {at} = {owner}thread(); {at} < {end}; {at} += {owner}threads())"
        trip = Scope(self.root)
        trip.counters = dict[Local, str](zip(loops, self.unflatten(trip, at, extents), strict=True))
        return opening, self._lanes(trip, loops[-1]) if packed else trip

    def _lanes(self, trip: Scope, variable: Variable) -> Lanes:
        first, count, lane, counter = map(self.function.fresh, ("first", "count", "lane", "j"))
        left = f"{self.function.size(variable.extent)} - {first}"
        whole = isinstance(variable.extent, int) and variable.extent % PACK == 0
        trip.lines += [
            f"const int64_t {first} = SS_PACK*{trip.counters.pop(variable)};",
            f"const int {count} = {'SS_PACK' if whole else f'ss_min(SS_PACK, {left})'};",
        ]
        start = Scope(trip, {variable: first})
        lines = [
            f"if ({lane} >= {count}) continue;",
            f"const int64_t {counter} = {first} + {lane};",
        ]
        return Lanes(
            trip, {variable: counter}, lines, variable=variable, start=start, lane=lane, count=count
        )

    def close(self, opening: str, inside: Scope) -> None:
        if isinstance(inside, Lanes):
            trip, lane = inside.parent, inside.lane
            assert trip is not None
            trip.lines.append("#pragma unroll")
            trip.add_block(f"for (int {lane} = 0; {lane} < SS_PACK; {lane}++)", inside.lines)
            trip.lines += inside.after
            inside = trip
        self.root.add_block(opening, inside.lines)

    def serial(self, scope: Scope, loops: Sequence[Variable]) -> Scope:
        """The inside of loops that one thread runs. Close them with `close_serial`."""
        for counter in loops:
            scope = Scope(scope, {counter: self.function.fresh("k")})
        return scope

    def close_serial(self, inside: Scope, loops: Sequence[Variable]) -> None:
        for counter in reversed(loops):
            assert inside.parent is not None
            opening = counting(inside.counters[counter], "0", self.function.size(counter.extent))
            inside.parent.add_block(opening, inside.lines)
            inside = inside.parent

    def value(self, expr: Expr, scope: Scope) -> str:
        if expr.kind == "constant":
            return literal(expr.detail, expr.dtype)
        home = scope.home(expr.free)
        if expr not in home.values:
            if expr.kind == "reduce":
                home.values[expr] = self._reduced(expr, home)
            else:
                text, home.values[expr] = self._formula(expr, home), self.function.fresh("v")
                home.lines.append(f"const {C_TYPES[expr.dtype]} {home.values[expr]} = {text};")
        return home.values[expr]

    def _reduced(self, expr: Expr, scope: Scope) -> str:
        total, c_type = self.function.fresh("total"), C_TYPES[expr.dtype]
        shared = self.in_team and scope is self.root
        opening, inside = (
            self.divided(expr.loops, expr.args) if shared else ("", self.serial(scope, expr.loops))
        )

        def combined(*operands: str) -> str:
            return _operation(expr.detail, expr.dtype, expr.dtype, operands)

        term = self.value(expr.args[0], inside)
        inside.lines.append(f"{total} = {combined(total, term)};")
        scope.lines.append(f"{c_type} {total} = {identity(expr.detail, expr.dtype)};")
        if not shared:
            self.close_serial(inside, expr.loops)
            return total
        number = self.function.reductions  # those that the term needs have come before it
        self.function.reductions += 1
        self.close(f"if (team.computes({number})) {opening}", inside)
        combine = f"[]({c_type} a, {c_type} b) -> {c_type} {{ return {combined('a', 'b')}; }}"
        scope.lines.append(f"if (!team.reduce({number}, {total}, {combine})) continue;")
        return total

    def _formula(self, expr: Expr, scope: Scope) -> str:
        args = [self.value(arg, scope) for arg in expr.args]
        match expr.kind:
            case "index":
                return self._index(expr.dims[0], expr, scope)
            case "test":
                return self._holds(expr.dims, expr, scope)
            case "load":
                return self._load(expr, scope)
            case "check":
                self.function.checks_indices = True
                size = self._index(expr.dims[0], expr, scope)
                matters = self._holds(expr.dims[1:], expr, scope) or "true"
                return f"ss_checked({args[0]}, {size}, {matters}, fault, step)"
        for _, check in expr.lookups:
            self.value(check, scope)
        source = expr.args[-1 if expr.detail == "Where" else 0].dtype
        return _operation(expr.detail, source, expr.dtype, args)

    def _index(self, dim: Dim, owner: Expr, scope: Scope) -> str:
        checks = dict(owner.lookups)

        def local(atom: sympy.Expr) -> str | None:
            if isinstance(atom, Lookup):
                return self.value(checks[atom], scope)
            return scope.counter(atom) if isinstance(atom, Variable) else None

        return self.function.size(dim, local)

    def _holds(self, guard: Iterable[Dim], owner: Expr, scope: Scope) -> str:
        return " && ".join(f"{self._index(dim, owner, scope)} >= 0" for dim in guard)

    def _load(self, expr: Expr, scope: Scope) -> str:
        buffer = self.function.buffer(expr.detail)
        place = scope.start if isinstance(scope, Lanes) else scope
        offset = self._index(expr.dims[0], expr, place)
        holds = self._holds(expr.dims[1:], expr, place)
        if not isinstance(scope, Lanes):
            element = f"{buffer}[{offset}]"
            return f"{holds} ? ({C_TYPES[expr.dtype]}){element} : 0" if holds else element
        arguments = [
            f"{buffer} + ({offset})",
            f"{holds} ? {scope.count} : 0" if holds else scope.count,
        ]
        if (step := weigh.step_of(expr, scope.variable)) != 1:
            arguments.append(self.function.size(step))
        pack = self._pack(expr, scope, f" = ss_load({', '.join(arguments)})")
        return f"{pack}.at[{scope.lane}]"

    def _pack(self, access: Expr, lanes: Lanes, initial: str = "") -> str:
        assert lanes.parent is not None
        name = self.function.fresh("pack")
        lanes.parent.lines.append(f"ss_pack<{STORED_TYPES[access.dtype]}> {name}{initial};")
        return name

    def store(self, expr: Expr, scope: Scope) -> None:
        element, combine = self.value(expr.args[0], scope), expr.detail[1]
        buffer = self.function.buffer(expr.detail[0])
        if isinstance(scope, Lanes):
            offset, pack = self._index(expr.dims[0], expr, scope.start), self._pack(expr, scope)
            scope.lines.append(f"{pack}.at[{scope.lane}] = {element};")
            scope.after.append(f"ss_store({buffer} + ({offset}), {scope.count}, {pack});")
            return
        place = f"{buffer}[{self._index(expr.dims[0], expr, scope)}]"
        if is_atomic(expr):
            scope.lines.append(f"ss_add_to(&{place}, {element});")
            return
        if combine:
            old = self.function.fresh("old")
            scope.lines.append(f"const {C_TYPES[expr.dtype]} {old} = {place};")
            element = _operation(combine, expr.dtype, expr.dtype, [old, element])
        scope.lines.append(f"{place} = {element};")
