"""The text of each stage of lowering."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from symshape.ir.graph import Graph
from symshape.lower.backends.protocol import Backend
from symshape.lower.code.printer import indented
from symshape.lower.loops.printer import kernel_lines
from symshape.lower.plan.build import build_plan
from symshape.lower.plan.ir import Plan
from symshape.lower.plan.printer import print_plan
from symshape.lower.statements.ir import distinct, names_of
from symshape.lower.statements.printer import StatementPrinter


def _loops(plan: Plan) -> Iterator[str]:
    names = names_of(plan.routines())
    for kernel, routines in {launch.kernel: launch.routines for launch in plan.launches()}.items():
        if not kernel:  # an algorithm has no loops of ours
            continue
        name = ", then ".join(names[routine] for routine in routines)
        yield "\n".join([f"kernel {name}:", *indented(kernel_lines(kernel)), ""])


def _statements(plan: Plan) -> Iterator[str]:
    for name, routine in distinct(names_of(plan.routines())).items():
        yield StatementPrinter().routine(name, routine)


STAGES: dict[str, Callable[[Plan, Backend], str]] = {
    "loops": lambda plan, _: "\n".join(_loops(plan)),
    "statements": lambda plan, _: "\n".join(_statements(plan)),
    "plan": lambda plan, _: print_plan(plan),
    "source": lambda plan, backend: backend.source(plan),
}


def stage_text(fused: Graph, backend: Backend, stage: str) -> str:
    return STAGES[stage](build_plan(fused, backend), backend)
