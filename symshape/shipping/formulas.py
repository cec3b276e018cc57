"""Procedures of the plan that work out formulas, so that a library can answer before it runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from typing import cast

from symshape.analysis.obligations import obligations_of, own_limits
from symshape.ir.graph import Graph
from symshape.lower.backends.native.routine import NativeRoutine
from symshape.lower.plan import ir
from symshape.lower.plan.blocks import Register
from symshape.lower.plan.ir import Plan
from symshape.lower.plan.memory import byte_factors, plan_memory
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim, Symbol


def _register(name: str) -> Symbol:
    return Register(name, integer=True, nonnegative=True)


def _registers(stem: str, dims: Iterable[Dim]) -> dict[Dim, Symbol]:
    return {dim: _register(f"{stem}_{n}") for n, dim in enumerate(dict.fromkeys(dims))}


def _assignments(registers: dict[Dim, Symbol]) -> ir.Instructions:
    return tuple(ir.SetSize(register, dim) for dim, register in registers.items())


class Formulas:
    """`procedures` are in the order of `ss_formulas`. They leave their answers in registers."""

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self._plan, self._inputs = plan, frozenset(graph.input_symbols())
        self.requirements = list(plan.info.requirements)
        checks = self._checks(graph)
        dims = (dim for result in plan.main.results for dim in result.dims)
        self.output_dims = _registers("output", filter(self._is_known, dims))
        quoted = (
            dim
            for requirement in self.requirements
            for dim in (
                *sorted(requirement.symbols(), key=str),
                *(x.dim for x in requirement.sizes),
            )
        )
        self.quoted = _registers("quoted", (dim for dim in quoted if not isinstance(dim, int)))
        self.slot_bytes, self.scratch_bytes = _register("slot_bytes"), _register("scratch_bytes")
        self.workspace_depends_on_data = any(isinstance(i, ir.Repeat) for i in plan.walk())
        self.procedures = (
            (*checks, *_assignments(self.output_dims)),
            self._memory(),
            _assignments(self.quoted),
        )

    def _is_known(self, dim: Dim) -> bool:
        return d.symbols_in(dim) <= self._inputs

    def _checks(self, graph: Graph) -> list[ir.Instruction]:
        """Those that a run starts with, then those of the bodies that the sizes alone lead into."""
        kinds = ir.BindInput | ir.CheckInput | ir.Require
        checks = list(takewhile(lambda i: isinstance(i, kinds), self._plan.main.body))
        for obligation in (*obligations_of(graph), *own_limits(graph)):
            condition, requirement = obligation.overall, obligation.requirement
            shown = (condition, requirement.condition, *(size.dim for size in requirement.sizes))
            if obligation.body and condition is not True and all(map(self._is_known, shown)):
                checks.append(ir.Require(condition, len(self.requirements)))
                self.requirements.append(requirement)
        return checks

    def _memory(self) -> ir.Instructions:
        """A running maximum for each slot, since one formula for all might pass a limit."""
        memory, slots = plan_memory(self._plan), defaultdict[int, list[Dim]](list)
        for allocation in memory.allocations:
            slots[memory.slots[allocation.buffer]].append(d.prod(byte_factors(allocation)))
        scratch = (cast(NativeRoutine, routine).scratch for routine in self._plan.routines())
        largest, steps = _register("largest"), [ir.SetSize(self.slot_bytes, 0)]
        for sizes in slots.values():
            steps += self._largest(largest, sizes)
            steps.append(ir.SetSize(self.slot_bytes, d.add(self.slot_bytes, largest)))
        return (*steps, *self._largest(self.scratch_bytes, scratch))

    def _largest(self, register: Symbol, sizes: Iterable[Dim]) -> list[ir.SetSize]:
        steps, each = [ir.SetSize(register, 0)], Register("each", integer=True)
        for size in dict.fromkeys(sizes):
            if self._is_known(size):
                steps += ir.SetSize(each, size), ir.SetSize(register, d.maximum(register, each))
            else:
                self.workspace_depends_on_data = True
        return steps
