"""Finding sizes that meet conditions, as near as possible to the sizes wanted."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from symshape.symbolic import dims as d
from symshape.symbolic.budget import Budget
from symshape.symbolic.dims import Cond, Symbol
from symshape.symbolic.facts import Facts

_FARTHEST = 20_000  # sizes tried for one symbol
_SAVINGS = 3000  # steps
_MOST_CONDITIONS = 40  # that are reasoned about together before each choice
_BRANCHES = 24  # of them, those that are followed on to the next symbol


def modest_effort() -> Budget:
    """For all the proofs of one search or one rewording, on which no shape depends."""
    return Budget(_SAVINGS)


def facts_of(conditions: Iterable[Cond], budget: Budget | None = None) -> Facts:
    facts = Facts(budget)
    for condition in conditions:
        facts.assume(condition)
    return facts


def find_sizes(
    conditions: Iterable[Cond], wanted: Mapping[Symbol, int], budget: int = 400
) -> dict[Symbol, int] | None:
    """Sizes for the symbols of `wanted`; the earlier a symbol, the nearer it stays to its wish.

    Conditions on other symbols need only not be refuted. None means that the search found nothing.
    """
    tries, proofs = iter(range(budget + len(wanted))), modest_effort()

    def extend(
        conditions: Sequence[Cond], pending: Sequence[tuple[Symbol, int]]
    ) -> dict[Symbol, int] | None:
        if any(condition is False for condition in conditions):
            return None
        conditions = relevant = [condition for condition in conditions if condition is not True]
        if pending and (len(conditions) > _MOST_CONDITIONS or proofs.is_low):
            relevant = [c for c in conditions if d.symbols_in(c) == {pending[0][0]}]
        facts = facts_of(relevant, proofs)
        if facts.impossible or not pending:
            return None if facts.impossible else {}
        (symbol, wish), *rest = pending
        own = [c for c in conditions if d.symbols_in(c) == {symbol}]
        near = _outward(wish, *facts.interval(facts.simplify(symbol)))
        fitting = (size for size in near if all(d.evaluate(c, {symbol: size}) for c in own))
        for size, _ in zip(itertools.islice(fitting, _BRANCHES), tries, strict=False):
            found = extend([_at(condition, symbol, size) for condition in conditions], rest)
            if found is not None:
                return {symbol: size, **found}
        return None

    conditions = list(conditions)
    bound = frozenset[Symbol]().union(*map(d.symbols_in, conditions))
    if bound <= wanted.keys() and all(d.evaluate(condition, wanted) for condition in conditions):
        return dict(wanted)
    found = extend(conditions, [pair for pair in wanted.items() if pair[0] in bound])
    return None if found is None else {**wanted, **found}


def _at(condition: Cond, symbol: Symbol, size: int) -> Cond:
    return (
        d.substitute(condition, {symbol: size}) if symbol in d.symbols_in(condition) else condition
    )


def _outward(wish: int, low: float, high: float) -> Iterator[int]:
    """The sizes from `low` to `high`, the nearest to `wish` first."""
    low = max(low, 0)
    start = int(max(low, min(wish, high)))
    for distance in range(int(min(_FARTHEST, max(start - low, high - start))) + 1):
        for size in dict.fromkeys((start + distance, start - distance)):
            if low <= size <= high:
                yield size
