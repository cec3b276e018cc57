"""The statements of one GPU thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from symshape.ir.dtypes import DType
from symshape.lower.backends.cuda.routine import STORED_TYPES
from symshape.lower.code import tree as c
from symshape.lower.code.scalar_ops import identity
from symshape.lower.code.tree import Code, Name
from symshape.lower.loops import expressions as e
from symshape.lower.loops.expressions import Expr
from symshape.lower.loops.indices import Local, Variable, locals_in
from symshape.lower.statements import cost_model
from symshape.lower.statements.builder import RoutineBuilder
from symshape.lower.statements.ir import Assign, Continue, Do, For, If, Let, Mode, Statement
from symshape.lower.statements.scopes import Scheduler, Scope
from symshape.runtime.cuda.grid import PACK
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, nodes

TEAM = Name("team")
_ATOMIC_DTYPES = ("float32", "float64", "int32", "int64")
# CUDA has no flag that makes signed arithmetic wrap. A uint16 is promoted to a signed int.
_WRAPPING_TYPES = {"uint16": "uint32", "int32": "uint32", "int64": "uint64"}


@dataclass(eq=False, kw_only=True)
class Lanes(Scope):
    """An unrolled loop over the elements of a pack. Memory is read before it, and written after."""

    variable: Variable
    first: Code  # the variable at the pack's first element
    lane: Name
    count: Code
    after: list[Statement] = field(default_factory=list)


def team(method: str, *arguments: c.Operand) -> Code:
    return c.call(TEAM.dot(method), *arguments)


def is_atomic(store: e.Store) -> bool:
    return store.combine == "Add" and store.dtype in _ATOMIC_DTYPES


def _moves_in_packs(roots: Sequence[Expr], variable: Variable) -> bool:
    """Whether a thread should take several steps at once: only if they stay coalesced."""
    if isinstance(variable.extent, int) and variable.extent % PACK and variable.extent < 1024:
        return False

    def suits(expr: Expr) -> bool:
        if not isinstance(expr, e.Access):
            return not isinstance(expr, e.Reduce)
        step = cost_model.step_of(expr, variable)
        if isinstance(expr, e.Store):
            return step == 1 and not expr.combine
        guarded = any(variable in locals_in(dim) for dim in expr.guard)
        return (step == 1 or isinstance(step, nodes.Select)) and not guarded  # a broadcast: 0 or 1

    return all(suits(x) for x in e.walk(roots, lambda x: variable in x.free) if variable in x.free)


class Thread(Scheduler[Scope]):
    """`root` is the scope of one item if `in_team`, and else of the whole kernel."""

    def __init__(self, in_team: bool) -> None:
        self.routine, self.in_team = RoutineBuilder(), in_team
        self.root = Scope(None)
        self.trips: list[Dim] = []  # of each loop that threads divide among them
        self.reductions = 0  # that a team shares
        self.checks_indices = False

    def unflatten(
        self, scope: Scope, flat: Code, loops: Sequence[Variable], extents: Sequence[Dim]
    ) -> dict[Local, Code]:
        counters: dict[Local, Code] = {}
        for position in reversed(range(len(loops))):
            size = self.routine.size(extents[position])
            counters[loops[position]] = self.let(
                "i", "int64", flat % size if position else flat, scope
            )
            flat = flat / size
        return counters

    @contextmanager
    def divided(
        self, loops: Sequence[Variable], roots: Sequence[Expr], packs: bool = True
    ) -> Iterator[Scope]:
        """One loop over all of these, whose trips threads take in turns. It ends `root`'s body."""
        packed = packs and bool(loops) and _moves_in_packs(roots, loops[-1])
        extents = [counter.extent for counter in loops]
        if packed:
            extents[-1] = d.ceildiv(extents[-1], PACK)
        self.trips.append(d.prod(extents))
        at, end, trip = (
            self.routine.fresh("at"),
            self.routine.size(self.trips[-1]),
            Scope(self.root),
        )
        trip.counters = self.unflatten(trip, at, loops, extents)
        if packed:
            yield (lanes := self._lanes(trip, loops[-1]))
            unrolled = For(lanes.lane, c.ZERO, c.Number(PACK), (*lanes.body,), mode=Mode.UNROLLED)
            trip.body += [unrolled, *lanes.after]
        else:
            yield trip
        first, step = (
            team(name) if self.in_team else c.call(f"ss_{name}") for name in ("thread", "threads")
        )
        self.root.body.append(For(at, first, end, tuple(trip.body), step))

    def only_if(self, condition: Code) -> None:
        """Put the loop that `divided` has just ended under a condition."""
        self.root.body.append(If(condition, (self.root.body.pop(),)))

    def _lanes(self, trip: Scope, variable: Variable) -> Lanes:
        first = self.let("first", "int64", PACK * trip.counters.pop(variable), trip)
        count: Code = c.Number(PACK)
        if not isinstance(variable.extent, int) or variable.extent % PACK:
            left = self.routine.size(variable.extent) - first
            count = self.let("count", "int32", c.call("ss_min", PACK, left), trip)
        lane = self.routine.fresh("lane")
        lanes = Lanes(trip, variable=variable, first=first, lane=lane, count=count)
        lanes.body.append(If(lane >= count, (Continue(),)))
        lanes.counters[variable] = self.let("j", "int64", first + lane, lanes)
        return lanes

    @contextmanager
    def serial(self, scope: Scope, loops: Sequence[Variable]) -> Iterator[Scope]:
        """Loops that one thread runs."""
        if not loops:
            yield scope
            return
        inner = Scope(scope, {loops[0]: (name := self.routine.fresh("k"))})
        with self.serial(inner, loops[1:]) as innermost:
            yield innermost
        scope.body.append(For(name, c.ZERO, self.routine.size(loops[0].extent), (*inner.body,)))

    def operation(self, op: str, source: DType, result: DType, operands: list[Code]) -> Code:
        if op in ("Add", "Sub", "Mul", "Neg") and source in _WRAPPING_TYPES:
            operands = [c.Convert(_WRAPPING_TYPES[source], operand) for operand in operands]
        return super().operation(op, source, result, operands)

    def reduce(self, reduction: e.Reduce, scope: Scope) -> Code:
        op, dtype, total = reduction.op, reduction.dtype, self.routine.fresh("total")
        shared = self.in_team and scope is self.root
        scope.body.append(Let(total, dtype, identity(op, dtype), mutable=True))
        with (
            self.divided(reduction.loops, [reduction.term])
            if shared
            else self.serial(scope, reduction.loops)
        ) as inside:
            term = self.value(reduction.term, inside)
            inside.body.append(Assign(total, self.operation(op, dtype, dtype, [total, term])))
        if shared:
            number, (a, b) = self.reductions, map(Name, "ab")  # those that it needs came before
            self.reductions += 1
            self.only_if(team("computes", number))
            combine = c.Lambda(dtype, (a, b), self.operation(op, dtype, dtype, [a, b]))
            scope.body.append(If(c.negation(team("reduce", number, total, combine)), (Continue(),)))
        return total

    def check(self, check: e.Check, scope: Scope) -> Code:
        self.checks_indices = True
        position, size = self.value(check.position, scope), self.index(check.size, check, scope)
        matters = self.holds(check, scope)
        return c.call(
            "ss_checked", position, size, matters, check.fault, Name("fault"), Name("node")
        )

    def load(self, load: e.Load, scope: Scope) -> Code:
        buffer = self.routine.buffer(load.buffer)
        if not isinstance(scope, Lanes):
            element, holds = buffer[self.index(load.offset, load, scope)], self.holds(load, scope)
            return c.choice(holds, c.Convert(load.dtype, element), 0) if load.guard else element
        count = scope.count
        if load.guard:
            count = c.choice(self.holds(load, scope.outside), count, 0)
        step = cost_model.step_of(load, scope.variable)
        assert step is not None
        fetched = c.call("ss_load", self._start(load, scope), count, self.routine.size(step))
        return self._pack(load, scope, fetched).dot("at")[scope.lane]

    def _start(self, access: e.Access, lanes: Lanes) -> Code:
        offset = self.index(access.offset, access, lanes.outside, {lanes.variable: lanes.first})
        return self.routine.buffer(access.buffer) + offset

    def _pack(self, access: e.Access, lanes: Lanes, fetched: Code | None = None) -> Name:
        name, type_ = self.routine.fresh("pack"), f"ss_pack<{STORED_TYPES[access.dtype]}>"
        lanes.outside.body.append(Let(name, c.Declared(type_), fetched, mutable=fetched is None))
        return name

    def store(self, store: e.Store, scope: Scope) -> None:
        element = self.value(store.value, scope)
        if isinstance(scope, Lanes):
            start, pack = self._start(store, scope), self._pack(store, scope)
            scope.body.append(Assign(pack.dot("at")[scope.lane], element))
            scope.after.append(Do(c.call("ss_store", start, scope.count, pack)))
            return
        place = self.routine.buffer(store.buffer)[self.index(store.offset, store, scope)]
        if is_atomic(store):
            scope.body.append(Do(c.call("ss_add_to", c.address(place), element)))
            return
        if store.combine:
            old = self.let("old", store.dtype, place, scope)
            element = self.operation(store.combine, store.dtype, store.dtype, [old, element])
        write = Assign(place, element)
        scope.body.append(If(self.holds(store, scope), (write,)) if store.guard else write)
