"""The valid sizes that are nearest to some that a model refuses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from symshape.analysis.computed import ComputedSizes
from symshape.symbolic import dims as d
from symshape.symbolic import solving
from symshape.symbolic.dims import Cond, Symbol
from symshape.symbolic.search import facts_of, find_sizes, modest_effort

_MOST_NEAREST = 4
_LONGEST_SEARCH = 100_000  # dims, times the terms that are read for each
_STRIDES = (*range(1, 64), *(1 << power for power in range(6, 21)))

Sizes = Mapping[Symbol, int]


def nearest_sizes(
    required: Sequence[Cond], broken: Cond, sizes: Sizes, computed: ComputedSizes
) -> tuple[dict[str, int], ...]:
    """The changes to `sizes` that make them valid, the smallest first."""
    if len(sizes) * sum(map(d.size, required)) > _LONGEST_SEARCH:
        return ()

    def works(trial: Sizes) -> bool:
        known = computed.at(trial)
        if any(s not in known and needs <= known.keys() for s, needs in computed.sources.items()):
            return False
        left = [d.substitute(condition, known) for condition in required]
        return all(c is not False for c in left) and not facts_of(left, modest_effort()).impossible

    def changes_to(found: Sizes) -> dict[Symbol, int]:
        return {symbol: found[symbol] for symbol in sizes if found[symbol] != sizes[symbol]}

    def distance(change: Sizes) -> tuple[int, int]:
        return len(change), sum(abs(size - sizes[symbol]) for symbol, size in change.items())

    culprits = [symbol for symbol in sizes if symbol in computed.behind(broken)] or [*sizes]
    found = list(_solved(required, culprits, sizes))
    if computed.expressions:  # the search takes those for free, so it only makes proposals
        found = [*filter(works, found), *_scanned(works, culprits, sizes)]
    changes = [change for change in map(changes_to, found) if change]
    # An empty input passes many checks, but is seldom the size that anyone is looking for.
    changes = sorted([c for c in changes if all(c.values())] or changes, key=distance)
    changes = _distinct([change for change in changes if len(change) == len(changes[0])])
    rounded = _distinct([_rounded(required, change, sizes) for change in changes])
    rounded = [c for c in rounded if c not in changes and works({**sizes, **c})][:2]
    offered = sorted([*changes[: _MOST_NEAREST - len(rounded)], *rounded], key=distance)
    return tuple({symbol.name: size for symbol, size in change.items()} for change in offered)


def _distinct(changes: Sequence[dict[Symbol, int]]) -> list[dict[Symbol, int]]:
    return [change for index, change in enumerate(changes) if change not in changes[:index]]


def _solved(required: Sequence[Cond], culprits: Sequence[Symbol], sizes: Sizes) -> Iterator[Sizes]:
    """Valid sizes with each dim that is to blame moved down, and moved up."""
    for culprit in culprits:
        others = {symbol: size for symbol, size in sizes.items() if symbol != culprit}
        for side in (d.lt, d.gt):
            moved = side(culprit, sizes[culprit])
            if found := find_sizes([*required, moved], {**others, culprit: sizes[culprit]}, 60):
                yield found


def _scanned(
    works: Callable[[Sizes], bool], culprits: Sequence[Symbol], sizes: Sizes
) -> Iterator[Sizes]:
    """The same by trial: in growing strides, and then by halves back to the edge."""
    for culprit, sign in ((culprit, sign) for culprit in culprits for sign in (-1, 1)):
        bad = start = sizes[culprit]
        for good in dict.fromkeys(max(start + sign * stride, 1) for stride in _STRIDES):
            if works({**sizes, culprit: good}):
                while abs(good - bad) > 1:
                    middle = (good + bad) // 2
                    good, bad = (
                        (middle, bad) if works({**sizes, culprit: middle}) else (good, middle)
                    )
                yield {**sizes, culprit: good}
                break
            bad = good


def _rounded(required: Sequence[Cond], change: Sizes, sizes: Sizes) -> dict[Symbol, int]:
    """Each size moved on to a multiple of the period of its valid sizes: 733 becomes 736."""
    result = {}
    for symbol, size in change.items():
        step = period_of(symbol, required)
        result[symbol] = size + -size % step if size > sizes[symbol] else size - size % step or size
    return result


def period_of(symbol: Symbol, required: Sequence[Cond]) -> int:
    valid = solving.valid_sizes(symbol, [c for c in required if d.symbols_in(c) == {symbol}])
    return valid.step if valid else 1
