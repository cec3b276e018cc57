"""The one assumption that would remove the most conditionals from the shapes."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from symshape.analysis.results import Result
from symshape.ir.types import Type, dims_in
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments, memoized, order_key
from symshape.symbolic.facts import Facts
from symshape.symbolic.search import facts_of, find_sizes, modest_effort

_CONDITIONALS = (nodes.Select, nodes.Broadcast, nodes.Min, nodes.Max)
_CANDIDATES, _SHAPES = 16, 200  # the most frequent of each are tried
_MOST_TERMS = 6000  # of requirements, which are read once for each candidate
_WORTH_SAYING = 3  # tensors
_READABLE = 60  # characters
_TYPICAL = 64  # of `n <= 512` and `n >= 512`, the one that holds at this size is likelier meant


@dataclass(frozen=True)
class Suggestion(Result):
    """Assuming `condition` leaves fewer conditionals in the shapes of this many `tensors`."""

    condition: Cond
    tensors: int


def suggest(
    types: Iterable[Type], inputs: Sequence[Symbol], required: Sequence[Cond]
) -> Suggestion | None:
    shapes = Counter(tuple(filter(_conditionals, dims_in(type_))) for type_ in types)
    del shapes[()]
    common = shapes.most_common(_SHAPES)
    votes: Counter[Cond] = Counter()
    for dims, count in common:
        for atom in sorted(frozenset().union(*map(_conditionals, dims)), key=order_key):
            for condition in _settling(atom):
                symbols = d.symbols_in(condition)
                if symbols and symbols <= set(inputs) and len(d.show(condition)) <= _READABLE:
                    votes[condition] += count
    best, highest = None, (_WORTH_SAYING - 1, True, 0)
    budget, affordable = modest_effort(), _MOST_TERMS // (1 + sum(map(d.size, required)))
    for condition, _ in votes.most_common(min(_CANDIDATES, affordable)):
        if _leaves_room(condition, required):
            facts = facts_of([condition, *required], budget)
            helped = sum(
                count
                for dims, count in common
                if sum(len(_conditionals(facts.simplify(dim))) for dim in dims)
                < sum(len(_conditionals(dim)) for dim in dims)
            )
            usual = bool(d.evaluate(condition, dict.fromkeys(d.symbols_in(condition), _TYPICAL)))
            if (score := (helped, usual, -d.size(condition))) > highest:
                best, highest = Suggestion(condition, helped), score
    return best


@memoized
def _conditionals(dim: Dim) -> frozenset[Dim]:
    if isinstance(dim, int):
        return frozenset()
    inner = frozenset[Dim]().union(*map(_conditionals, arguments(dim)))
    return inner | {dim} if isinstance(dim, _CONDITIONALS) else inner


def _settling(atom: Dim) -> Iterator[Cond]:
    assert not isinstance(atom, int)
    args = arguments(atom)
    if isinstance(atom, nodes.Select):
        yield from (args[0], d.negate(args[0]))
    elif isinstance(atom, nodes.Broadcast):
        yield d.all_of(d.eq(a, b) for a, b in itertools.pairwise(args))
    else:
        yield from (d.le(a, b) for a, b in itertools.permutations(args[:3], 2))


def _leaves_room(condition: Cond, required: Sequence[Cond]) -> bool:
    """Nobody wants to assume that a dim is 0 or 1, or what the model refuses."""
    symbols = sorted(d.symbols_in(condition), key=str)
    roomy = [*required, condition, *(d.ge(symbol, 2) for symbol in symbols)]
    return Facts().occurs(*roomy) or bool(find_sizes(roomy, dict.fromkeys(symbols, 2), budget=30))
