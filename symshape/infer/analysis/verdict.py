"""Whether given sizes are valid; if not, who objects and what would work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from symshape.infer.analysis.audit import WrongAnnotation, assignments
from symshape.infer.analysis.constraints import Constraint, constraint_rows, merge
from symshape.infer.analysis.duties import Bounds, Duty
from symshape.infer.analysis.explanation import Trace, trace_lines, trace_requirement
from symshape.infer.analysis.results import Result
from symshape.infer.analysis.search import find_sizes
from symshape.infer.facts import Facts
from symshape.ir import dims as d
from symshape.ir.dims import Cond, Symbol
from symshape.ir.graph import Graph
from symshape.ir.wording import counted, printable, section

_ANNOTATIONS_SHOWN = 5
_MOST_NEAREST = 4


@dataclass(frozen=True)
class Objection(Result):
    """The first node that refuses the sizes. Only `message` is known if no sizes can be traced."""

    message: str
    node: str | None = None
    op: str | None = None
    condition: Cond | None = None
    traces: tuple[Trace, ...] = ()


@dataclass(frozen=True, repr=False)
class Verdict(Result):
    """`valid` is False only if the model cannot run; `remaining` is what the sizes leave open."""

    valid: bool
    sizes: Mapping[str, int]
    objection: Objection | None = None
    nearest: tuple[Mapping[str, int], ...] = ()
    remaining: tuple[Constraint, ...] = ()
    wrong_annotations: tuple[WrongAnnotation, ...] = ()
    unchecked: int = 0  # tensors of unknown shape, whose readers could not object

    def __bool__(self) -> bool:
        return self.valid

    def __repr__(self) -> str:
        title = "Not valid" if not self.valid else "Valid so far" if self.remaining else "Valid"
        lines = [printable(f"{title}: {assignments(self.sizes)}") if self.sizes else title]
        if not self.sizes and self.valid:
            lines = ["No node objects"]
        if self.valid and self.unchecked:
            lines.append(f"  not checked: {counted(self.unchecked, 'tensor')} of unknown shape")
        if self.objection:
            lines += [f"  {printable(self.objection.message)}", *trace_lines(self.objection.traces)]
        lines += section("Nearest sizes that work", ((assignments(n),) for n in self.nearest))
        lines += section("Still to be met", constraint_rows(self.remaining))
        wrong = self.wrong_annotations
        rows = [(str(annotation),) for annotation in wrong[:_ANNOTATIONS_SHOWN]]
        rows += [(f"and {len(wrong) - len(rows):,} more (--json lists them)",)] * (
            len(wrong) > len(rows)
        )
        return "\n".join(lines + section(f"{counted(len(wrong), 'wrong annotation')}", rows))


def judge(graph: Graph, duties: Sequence[Duty], sizes: Mapping[Symbol, int]) -> Verdict:
    """The verdict on sizes for some or all of the inputs' dims."""
    bounds, facts = Bounds(graph), Facts()
    given = {s.name: sizes[s] for s in graph.input_symbols() if s in sizes}

    def known(*conditions: Cond) -> list[Cond]:
        return [d.substitute(fact, sizes) for fact in bounds.on(*conditions)]

    for duty in duties:
        for fact in (*known(duty.overall), d.substitute(duty.overall, sizes)):
            facts.assume(fact)
        if facts.impossible:
            required = [other.overall for other in duties]
            nearest = _nearest([*bounds.on(*required), *required], duty.overall, sizes)
            return Verdict(False, given, _objection(graph, duty, sizes), nearest)
    left = (
        duty._replace(
            condition=d.substitute(duty.condition, sizes),
            path=None if duty.path is None else d.substitute(duty.path, sizes),
        )
        for duty in duties
    )
    return Verdict(True, given, remaining=tuple(merge(left, known)))


def _objection(graph: Graph, duty: Duty, sizes: Mapping[Symbol, int]) -> Objection:
    requirement = duty.requirement
    origin = requirement.origin
    message = str(origin) if requirement.kind == "model" else "it was assumed that"
    if requirement.kind == "assumed":
        message += f" {d.show(duty.condition)}"
    else:
        message += "" if duty.condition is False else f" requires {d.show(duty.condition)}"
        message += f": {requirement.reason}" if requirement.reason else ""
    traces = trace_requirement(graph, requirement, sizes)
    return Objection(message, origin.name, origin.op, duty.overall, traces)


def _nearest(
    required: Sequence[Cond], broken: Cond, sizes: Mapping[Symbol, int]
) -> tuple[dict[str, int], ...]:
    """The changes to `sizes` that make them valid, the smallest first."""
    changes = [
        {symbol: size for symbol, size in found.items() if size != sizes[symbol]}
        for found in _repairs(required, broken, sizes)
    ]
    # An empty input passes many checks, but is seldom the size that anyone is looking for.
    changes = [change for change in changes if all(change.values())] or changes
    changes.sort(
        key=lambda change: (len(change), sum(abs(n - sizes[s]) for s, n in change.items()))
    )
    ordered = dict.fromkeys(
        tuple((s.name, change[s]) for s in sizes if s in change)
        for change in changes
        if change and len(change) == len(changes[0])
    )
    return tuple(map(dict, ordered))[:_MOST_NEAREST]


def _repairs(
    required: Sequence[Cond], broken: Cond, sizes: Mapping[Symbol, int]
) -> Iterator[dict[Symbol, int]]:
    """Valid sizes with each dim that is to blame moved down, and moved up."""
    for culprit in [symbol for symbol in sizes if symbol in d.symbols_in(broken)] or sizes:
        others = {symbol: size for symbol, size in sizes.items() if symbol != culprit}
        for side in (d.lt, d.gt):
            moved = side(culprit, sizes[culprit])
            if found := find_sizes([*required, moved], {**others, culprit: sizes[culprit]}, 60):
                yield found
