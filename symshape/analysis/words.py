"""The valid sizes of one dim, in words."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence

from symshape.analysis.constraints import Constraint, bound_of
from symshape.base.wording import listed
from symshape.symbolic import dims as d
from symshape.symbolic import solving
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import linear_in, split_constant

_SHORT, _ROOM = 48, 76  # characters: of a plain condition, and of all that ties a dim to others
_MOST_RUNS = 8  # of sizes or remainders that are listed


def in_words(
    symbol: Symbol,
    constraints: Iterable[Constraint],
    inputs: Sequence[Symbol],
    behind: Callable[[Dim], frozenset[Symbol]] = d.symbols_in,
) -> str:
    """`behind` gives the symbols that decide a condition, if computed sizes are among its own."""
    own: list[Cond] = []
    shared: dict[Cond, Constraint] = {}
    for constraint in constraints:
        if constraint.body is None or constraint.when is not None:
            condition = d.implies(constraint.when is None or constraint.when, constraint.condition)
            if d.symbols_in(condition) == {symbol}:
                own.append(condition)
            elif symbol in d.symbols_in(condition) or symbol in behind(condition) <= set(inputs):
                shared[condition] = constraint
    phrases = [_alone(symbol, own)] if own else []
    if shared:
        others = frozenset[Symbol]().union(*map(behind, shared)) - {symbol}
        text = _how(symbol, list(shared)) if others <= set(inputs) else None
        if text is None:
            ties = sorted({d.aliases([s])[s] if s in inputs else "the data" for s in others})
            first, *rest = dict.fromkeys(str(c._requirement.origin) for c in shared.values())
            text = f"{f'tied to {listed(ties)}' if ties else 'limited'} by {first}"
            text += " and others" * bool(rest)
        phrases.append(text)
    return ", and ".join(phrases) or "any size, 0 included"


def _how(symbol: Symbol, conditions: Sequence[Cond]) -> str | None:
    if sum(map(d.size, conditions)) > 4 * _SHORT:
        return None
    text = f"such that {d.show(d.all_of(conditions))}"
    if len(text.removeprefix("such that ")) > _SHORT:
        text = ", and ".join(_compared(symbol, c) or f"such that {d.show(c)}" for c in conditions)
    return text if len(text) <= _ROOM else None


def _compared(symbol: Symbol, condition: Cond) -> str | None:
    """A comparison that is solved for the symbol."""
    if not isinstance(condition, nodes.NonNegative | nodes.IsZero):
        return None
    slope, rest = linear_in(arguments(condition)[0], symbol) or (0, 0)
    if slope not in (1, -1) or symbol in d.symbols_in(rest):
        return None
    word = "at least" if slope == 1 else "at most"
    word = "equal to" if isinstance(condition, nodes.IsZero) else word
    return f"{word} {d.show(d.mul(-slope, rest))}"


def _alone(symbol: Symbol, conditions: Sequence[Cond]) -> str:
    text = _phrase(d.all_of(conditions))
    if "such that" not in text:
        return text
    # An upper bound only lengthens the table.
    highs = [bound[1] for c in conditions if (bound := bound_of(c)) and bound[0] == "at most"]
    rest = [c for c in conditions if (bound_of(c) or ("",))[0] != "at most"]
    valid = solving.valid_sizes(symbol, rest)
    solved = valid and _periodic(valid)
    return text if not solved else solved + (f", and at most {min(highs)}" if highs else "")


def _periodic(valid: solving.ValidSizes) -> str | None:
    """The early sizes one run at a time, and then the remainders that all later ones have."""
    table, step, remainders = valid
    misfits = [size for size, ok in enumerate(table) if ok != (size % step in remainders)]
    if not remainders:
        early = _runs(misfits)
        return listed(early, "or") if 0 < len(early) <= _MOST_RUNS else None
    start = max((size + 1 for size in misfits if not table[size]), default=0)
    early = _runs(size for size, ok in enumerate(table) if ok and (size < start or size in misfits))
    pattern = _remainders(step, remainders)
    if pattern is None or len(early) > _MOST_RUNS:
        return None
    low = next(size for size in itertools.count(start) if size % step in remainders)
    if step == 1:
        pattern = f"at least {low}"
    elif start > 1 or (start and not early):
        pattern += f", from {low} on"
    return ", or ".join([*([", ".join(early)] if early else []), pattern])


def _remainders(step: int, allowed: frozenset[int]) -> str | None:
    multiple = f"a multiple of {step}"
    if allowed == {0}:
        return multiple
    if allowed == set(range(len(allowed))):
        return f"{multiple} or up to {len(allowed) - 1} more"
    if allowed == {-less % step for less in range(len(allowed))}:
        return f"{multiple} or up to {len(allowed) - 1} less"
    runs = _runs(sorted(allowed))
    return f"{listed(runs, 'or')} more than {multiple}" if len(runs) <= _MOST_RUNS else None


def _runs(numbers: Iterable[int]) -> list[str]:
    groups = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]


def _phrase(condition: Cond) -> str:
    if isinstance(condition, nodes.All):
        parts = arguments(condition)
        bounds = dict(filter(None, map(bound_of, parts)))
        ends = [f"{word} {bounds[word]}" for word in bounds]
        if len(bounds) == 2:
            ends = [f"from {bounds['at least']} to {bounds['at most']}"]
        return ", ".join([*(_phrase(part) for part in parts if not bound_of(part)), *ends])
    if isinstance(condition, nodes.AnyOf):
        cases = sorted(arguments(condition), key=d.size)
        return " or ".join(_phrase(case).removeprefix("exactly ") for case in cases)
    if bound := bound_of(condition):
        return f"{bound[0]} {bound[1]}"
    if isinstance(condition, nodes.IsZero | nodes.NonZero):
        variable, constant = split_constant(arguments(condition)[0])
        equal = isinstance(condition, nodes.IsZero)
        if isinstance(variable, Symbol):
            return f"{'exactly' if equal else 'not'} {-constant}"
        if isinstance(variable, nodes.Mod):
            top, step = arguments(variable)
            base, shift = split_constant(top)
            if isinstance(base, Symbol) and isinstance(step, int):
                rest = (-constant - shift) % step
                multiple = f"{f'{rest} more than ' if rest else ''}a multiple of {step}"
                multiple = ("even", "odd")[rest] if step == 2 else multiple
                return multiple if equal else f"not {multiple}"
    return f"such that {d.show(condition)}"
