"""Requirements as a person wants them: merged, solved, and none implied by another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from symshape.analysis.obligations import Obligation
from symshape.analysis.results import Result
from symshape.base.wording import printable
from symshape.ir.requirements import Requirement
from symshape.symbolic import dims as d
from symshape.symbolic import solving
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.conditions import parts_of
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import split_constant
from symshape.symbolic.facts import Facts
from symshape.symbolic.search import facts_of, modest_effort

_MOST_NEIGHBOURS = 40  # facts that one requirement is compared with
_CHEAP = 16  # terms of a condition that is still compared with others once budget runs low
_WITNESS_RANGE = 512


@dataclass(frozen=True, repr=False)
class Constraint(Result):
    """A condition that valid sizes meet. One from a `body` holds only `when` that body runs."""

    condition: Cond
    node: str
    op: str
    reason: str
    assumed: bool
    body: str | None
    when: Cond | None
    _requirement: Requirement = field(compare=False)

    def _statement(self, show: Callable[[Dim], str] = d.show) -> str:
        text = f"{'assumes' if self.assumed else 'requires'} {show(self.condition)}"
        if self.when is not None:
            return f"{text} if {show(self.when)}"
        if self.body is not None and self.condition is False:
            return f"cannot run the {self.body}"
        return text if self.body is None else f"{text} if the {self.body} runs"

    def __str__(self) -> str:
        return printable(self._statement())

    def __repr__(self) -> str:
        return f"<Constraint: {self}>"


def constraint_rows(
    constraints: Iterable[Constraint], show: Callable[[Dim], str] = d.show
) -> Iterator[tuple[str]]:
    """Each statement, and under it who makes it and why."""
    for item in constraints:
        yield (item._statement(show),)
        if not item.assumed:
            yield ("  " + ": ".join(filter(None, [str(item._requirement.origin), item.reason])),)


def merge(obligations: Iterable[Obligation], known: Callable[..., list[Cond]]) -> list[Constraint]:
    """An equivalent, plainer list. `known(*conditions)` gives the facts about their symbols."""
    items = _without_implied(_solved(_without_implied(_split(obligations), known)), known)
    return [
        Constraint(
            condition,
            requirement.origin.name,
            requirement.origin.op,
            requirement.reason,
            requirement.kind == "assumed",
            None if path is True else body,
            None if path is True else path,
            requirement,
        )
        for requirement, condition, path, body in items
    ]


def _split(obligations: Iterable[Obligation]) -> list[Obligation]:
    parts: dict[object, Obligation] = {}
    for obligation in obligations:
        if (
            obligation.condition is False and obligation.path is not None
        ):  # so the path must not be taken
            obligation = obligation._replace(condition=d.negate(obligation.path), path=True)
        for part in parts_of(nodes.All, obligation.condition):
            if part is not True and obligation.path is not False:
                key = part, obligation.body if obligation.path is None else obligation.path
                parts.setdefault(key, obligation._replace(condition=part))
    return list(parts.values())


def _without_implied(
    obligations: list[Obligation], known: Callable[..., list[Cond]]
) -> list[Obligation]:
    """Restate each in the light of the others. The longest go first, so the plainest stay."""
    kept, budget = dict(enumerate(obligations)), modest_effort()
    overall = [obligation.overall for obligation in obligations]

    def affordable(condition: Cond) -> bool:
        return not budget.is_low or d.size(condition) <= _CHEAP

    for index in sorted(kept, key=lambda i: (-d.size(overall[i]), i)):
        obligation = kept[index]
        if obligation.requirement.kind == "assumed" or not affordable(obligation.condition):
            continue
        symbols = d.symbols_in(obligation.overall) | d.symbols_in(obligation.condition)
        others = [
            other.condition if other.path is None and other.body == obligation.body else overall[at]
            for at, other in kept.items()
            if at != index
        ]
        others = _connected(symbols, list(filter(affordable, others)))
        path = True if obligation.path is None else obligation.path
        if d.size(obligation.condition) > _CHEAP and _every_case_counts(
            obligation.condition, [*others, path]
        ):
            continue
        facts = facts_of([*known(obligation.condition, *others), *others, path], budget)
        plainer = facts.simplify(obligation.condition)
        if plainer is True or (facts.impossible and path is not True):
            del kept[index]
        elif not isinstance(plainer, bool) and d.size(plainer) < d.size(obligation.condition):
            kept[index] = obligation._replace(condition=plainer)
            overall[index] = kept[index].overall
    return _split(kept.values())


def _every_case_counts(condition: Cond, others: Sequence[Cond]) -> bool:
    """Whether the samples show that neither an `or` nor any one of its cases can be left out."""
    cases, facts = parts_of(nodes.AnyOf, condition), Facts()
    return len(cases) > 1 and all(
        facts.occurs(*others, *(x if x is chosen else d.negate(x) for x in cases))
        for chosen in (None, *cases)
    )


def _connected(symbols: frozenset[Symbol], conditions: Sequence[Cond]) -> list[Cond]:
    """The shortest of the conditions that bear on these symbols, or on their neighbours."""
    near = [c for c in conditions if d.symbols_in(c) & symbols]
    symbols = symbols.union(*map(d.symbols_in, near))
    near += [c for c in conditions if d.symbols_in(c) and d.symbols_in(c) <= symbols]
    return sorted(dict.fromkeys(near), key=d.size)[:_MOST_NEIGHBOURS]


def _solved(obligations: list[Obligation]) -> list[Obligation]:
    """Replace the conditions on each single symbol by their solution, unless that is longer."""
    groups: dict[Symbol, list[Obligation]] = {}
    for obligation in obligations:
        own = obligation.path is True and obligation.requirement.kind == "model"
        if own and len(symbols := d.symbols_in(obligation.condition)) == 1:
            bound = bound_of(obligation.condition)
            if bound is None or bound[0] == "at least":  # an upper bound only lengthens the table
                groups.setdefault(next(iter(symbols)), []).append(obligation)
    replacements: dict[Obligation, list[Obligation]] = {}
    for symbol, group in groups.items():
        conditions = [obligation.condition for obligation in group]
        if all(map(bound_of, conditions)):
            continue
        solution = solving.solve(symbol, conditions)
        if solution is not None and d.size(solution) <= d.size(d.all_of(conditions)):
            replacements |= {obligation: [] for obligation in group}
            parts = parts_of(nodes.All, solution)
            for part in parts:
                alone = d.all_of([d.negate(part), *(other for other in parts if other != part)])
                owner = next(_objectors(symbol, alone, group), group[0])
                replacements[owner].append(owner._replace(condition=part))
    return _split(
        new for obligation in obligations for new in replacements.get(obligation, [obligation])
    )


def _objectors(symbol: Symbol, refused: Cond, group: Sequence[Obligation]) -> Iterator[Obligation]:
    """The obligations that object to the `refused` sizes, from the larger sizes down."""
    for size in reversed(range(_WITNESS_RANGE)):
        if d.evaluate(refused, {symbol: size}):
            yield from (
                obligation
                for obligation in group
                if not d.evaluate(obligation.condition, {symbol: size})
            )


def bound_of(condition: Cond) -> tuple[str, int] | None:
    if isinstance(condition, nodes.NonNegative):
        variable, constant = split_constant(arguments(condition)[0])
        if isinstance(variable, Symbol):
            return "at least", -constant
        if isinstance(d.neg(variable), Symbol):
            return "at most", constant
    return None
