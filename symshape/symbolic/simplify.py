"""Rewriting dims and conditions under facts. `Facts.simplify` is the cached way in."""

from __future__ import annotations

from collections.abc import Callable

import sympy

from symshape.base.errors import LimitError
from symshape.symbolic import dims as d
from symshape.symbolic import magnitudes, periodic
from symshape.symbolic.dims import Cond, Dim, nodes
from symshape.symbolic.dims.conditions import parts_of
from symshape.symbolic.dims.expressions import arguments, memoized
from symshape.symbolic.dims.polynomial import (
    atoms,
)
from symshape.symbolic.dims.transform import CONSTRUCTORS, map_atoms
from symshape.symbolic.division import factor_by_factor, simplify_division, simplify_polynomial
from symshape.symbolic.knowledge import Knowledge
from symshape.symbolic.prover import never_negative

_MOST_PARTS = 6  # of a junction whose parts are judged against each other
_TERMS_PER_STEP = 32  # a shorter formula is rewritten however little budget is left
WIDEST_BROADCAST = 3
_PIECEWISE = nodes.Select | nodes.Broadcast | nodes.Min | nodes.Max


def simplify(facts: Knowledge, dim: sympy.Expr) -> Dim:
    if (replacement := facts.replaced.get(dim)) is not None:
        return facts.simplify(replacement)
    if dim.is_Symbol:
        return dim
    try:
        if isinstance(dim, nodes.Function):
            args = tuple(map(facts.simplify, arguments(dim)))
            rebuilt = dim if args == arguments(dim) else CONSTRUCTORS[type(dim)](*args)
        else:
            rebuilt = map_atoms(dim, facts.simplify)
        if rebuilt is dim and isinstance(dim, nodes.Function) and magnitudes.has_huge_number(dim):
            rebuilt = magnitudes.without_huge_numbers(facts, dim)
        if rebuilt is dim and not isinstance(dim, nodes.Condition):
            rebuilt = periodic.plainest(dim, facts.remainders_in(dim))
        if rebuilt != dim:
            return facts.simplify(rebuilt)
        if (cost := d.size(dim) // _TERMS_PER_STEP) and not facts.budget.spend(cost):
            return dim
        return _RULES.get(type(dim), simplify_polynomial)(facts, dim)
    except LimitError:
        return dim


def _extreme(facts: Knowledge, dim: sympy.Expr) -> Dim:
    beats = d.ge if isinstance(dim, nodes.Max) else d.le
    kept = list(arguments(dim))
    for arg in reversed(arguments(dim)):
        if any(other is not arg and facts.proves(beats(other, arg)) for other in kept):
            kept.remove(arg)
    if isinstance(dim, nodes.Min) and len(kept) == 2 and kept[1] == 1:
        kept[0] = _empty_together(facts, kept[0])
    return CONSTRUCTORS[type(dim)](*kept)


def _empty_together(facts: Knowledge, size: Dim) -> Dim:
    """The plainest size that is 0 exactly where this one is: `n` for `2*n + min(n, 1)`."""
    if len(symbols := d.symbols_in(size)) == 1 and size not in symbols:
        (symbol,) = symbols
        if d.evaluate(size, {symbol: 0}) == 0 and facts.proves(d.ge(size, d.minimum(symbol, 1))):
            return symbol
    return size


def _as_select(atom: sympy.Expr) -> tuple[Cond, Dim, Dim]:
    first, *rest = arguments(atom)
    if isinstance(atom, nodes.Select):
        return first, rest[0], rest[1]
    others = CONSTRUCTORS[type(atom)](*rest)
    if isinstance(atom, nodes.Broadcast):
        return d.eq(first, 1), others, first
    return (d.le if isinstance(atom, nodes.Min) else d.ge)(first, others), first, others


def _is_wide(dim: sympy.Expr) -> bool:
    """A broadcast of many unrelated sizes has too many cases to be worth taking apart."""
    return isinstance(dim, nodes.Broadcast) and len(dim.args) > WIDEST_BROADCAST


def _is_settled(facts: Knowledge, dim: sympy.Expr) -> bool:
    """Whether the samples show that taking a select by cases would gain nothing."""
    test, a, b = _as_select(dim)
    sides = test, d.negate(test)
    if not all(facts.occurs(side, d.ne(a, b)) for side in sides):
        return False
    if isinstance(dim, nodes.Broadcast):
        return True
    # It is no min or max if it gives at times the larger branch, and at times the smaller.
    no_extreme = all(
        facts.occurs(sides[0], beats(a, b)) or facts.occurs(sides[1], beats(b, a))
        for beats in (d.lt, d.gt)
    )
    return no_extreme and d.size(a) == d.size(b) == 1


def _select(facts: Knowledge, dim: sympy.Expr) -> Dim:
    test, a, b = _as_select(dim)
    if (truth := facts.decide(test)) is not None:
        return facts.simplify(a if truth else b)
    if _is_wide(dim) or _is_settled(facts, dim) or not facts.may_split(dim):
        return dim
    then, otherwise = facts.given(test), facts.given(d.negate(test))
    if then.impossible or (then.equal(a, b) and then.defines(b)):
        return facts.simplify(b)
    if otherwise.impossible or (otherwise.equal(a, b) and otherwise.defines(a)):
        return facts.simplify(a)
    if isinstance(dim, nodes.Broadcast):
        return dim
    a, b = (min(case.simplify(x), x, key=d.size) for case, x in ((then, a), (otherwise, b)))
    for extreme in (d.minimum, d.maximum) if then.defines(b) and otherwise.defines(a) else ():
        if then.equal(extreme(a, b), a) and otherwise.equal(extreme(a, b), b):
            return extreme(a, b)
    return d.select(test, a, b)


@memoized
def _first_piecewise(dim: Dim) -> sympy.Expr | None:
    if isinstance(dim, int):
        return None
    if isinstance(dim, _PIECEWISE):
        return None if _is_wide(dim) else dim
    return next((f for arg in arguments(dim) if (f := _first_piecewise(arg)) is not None), None)


def _comparison(facts: Knowledge, comparison: sympy.Expr) -> Cond:
    if (truth := _truth(facts, comparison)) is not None:
        return truth
    if (solved := periodic.solve(comparison, facts.remainders_in(comparison))) != comparison:
        return facts.simplify(solved)
    atom = _first_piecewise(comparison)
    if atom is None or not facts.may_split(comparison):
        return _tightened(facts, comparison)
    test, a, b = _as_select(atom)
    then, otherwise = (
        case.impossible or case.simplify(d.substitute(comparison, {atom: value}))
        for case, value in ((facts.given(test), a), (facts.given(d.negate(test)), b))
    )
    if then == otherwise:
        return then
    if then is True or otherwise is True:
        cases = d.any_of([test, otherwise] if then is True else [d.negate(test), then])
    else:
        cases = d.any_of([d.all_of([test, then]), d.all_of([d.negate(test), otherwise])])
    return facts.simplify(cases) if d.size(cases) <= 2 * d.size(comparison) else comparison


def _tightened(facts: Knowledge, comparison: sympy.Expr) -> Cond:
    """Drop a factor that is known to be positive: `batch*n == batch*m` is `n == m`."""
    dim = arguments(comparison)[0]
    for atom in atoms(dim):
        reduced = d.divide_exactly(dim, atom)
        if reduced is not None and facts.interval(atom)[0] >= 1:
            return facts.simplify(CONSTRUCTORS[type(comparison)](reduced))
    if isinstance(comparison, nodes.IsZero) and (each := factor_by_factor(facts, dim)) is not None:
        return facts.simplify(each)
    return comparison


def _truth(facts: Knowledge, comparison: sympy.Expr) -> bool | None:
    if facts.varies(comparison):
        return None
    if facts.knows(comparison):
        return True
    opposite = d.negate(comparison)
    if not isinstance(opposite, int) and facts.knows(opposite):
        return False
    dim = arguments(comparison)[0]
    if never_negative(facts, d.sub(-1, dim)):
        return isinstance(comparison, nodes.NonZero)
    if not never_negative(facts, dim):
        return None
    if isinstance(comparison, nodes.NonNegative):
        return True
    if never_negative(facts, d.sub(dim, 1)):
        return isinstance(comparison, nodes.NonZero)
    return isinstance(comparison, nodes.IsZero) if never_negative(facts, d.neg(dim)) else None


def _junction(facts: Knowledge, junction: sympy.Expr) -> Cond:
    """Each part is judged where the others leave the answer open."""
    either = isinstance(junction, nodes.AnyOf)
    parts = list(arguments(junction))
    cases = set(parts if either else map(d.negate, parts))
    if any(cases.issuperset(parts_of(nodes.AnyOf, fact)) for fact in facts.about(junction)):
        return either
    if len(parts) > _MOST_PARTS:
        return junction
    join = d.any_of if either else d.all_of
    for part in sorted(parts, key=d.size, reverse=True):
        others = [other for other in parts if other != part]
        still_open = d.negate(join(others)) if either else join(others)
        if not others or facts.varies(part, still_open) or not facts.may_split(junction):
            continue
        undecided = facts.given(still_open)
        truth = either if undecided.impossible else undecided.decide(part)
        if truth is either:
            return either
        if truth is not None:
            parts = others
    return join(parts)


_RULES: dict[type, Callable[[Knowledge, sympy.Expr], Dim]] = {
    **dict.fromkeys((nodes.FloorDiv, nodes.Mod), simplify_division),
    **dict.fromkeys((nodes.Min, nodes.Max), _extreme),
    **dict.fromkeys((nodes.Select, nodes.Broadcast), _select),
    **dict.fromkeys((nodes.IsZero, nodes.NonZero, nodes.NonNegative), _comparison),
    **dict.fromkeys((nodes.All, nodes.AnyOf), _junction),
}
