"""Rewriting dims and conditions under facts. `Facts.simplify` is the cached way in."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import sympy

from symshape.infer import periodic
from symshape.infer.prover import never_negative
from symshape.ir import dims as d
from symshape.ir.dims import Cond, Dim, nodes
from symshape.ir.dims.conditions import parts_of
from symshape.ir.dims.nodes import arguments, memoized
from symshape.ir.dims.polynomial import (
    atoms,
    divide_monomial,
    linear_in,
    split_constant,
    terms,
)
from symshape.ir.dims.transform import CONSTRUCTORS, map_atoms
from symshape.ir.errors import LimitError

if TYPE_CHECKING:
    from symshape.infer.facts import Facts

# Case splits multiply, so they are bounded in depth and kept away from large formulas.
_DEEPEST_CASE = 3
_LARGEST_SPLIT = 120
_PIECEWISE = nodes.Select | nodes.Broadcast | nodes.Min | nodes.Max


def simplify(facts: Facts, dim: sympy.Expr) -> Dim:
    if (replacement := facts.replaced.get(dim)) is not None:
        return facts.simplify(replacement)
    if dim.is_Symbol:
        return dim
    if not isinstance(dim, nodes.Function):
        return _undo_exact_division(facts, map_atoms(dim, facts.simplify))
    args = tuple(map(facts.simplify, arguments(dim)))
    if args != arguments(dim):
        return facts.simplify(CONSTRUCTORS[type(dim)](*args))
    try:
        return _RULES[type(dim)](facts, dim)
    except LimitError:
        return dim


def _may_split(facts: Facts, dim: Dim) -> bool:
    return facts.depth < _DEEPEST_CASE and d.size(dim) <= _LARGEST_SPLIT >> facts.depth


def _undo_exact_division(facts: Facts, dim: Dim) -> Dim:
    """`g*(c//g)` is `c` where `g` divides it."""
    if not facts.multiples and not facts.replaced:
        return dim
    for atom in atoms(dim):
        if isinstance(atom, nodes.FloorDiv) and (line := linear_in(dim, atom)):
            top, bottom = arguments(atom)
            factor = d.divide_exactly(line[0], bottom)
            if factor is not None and facts.simplify(d.mod(top, bottom)) == 0:
                return facts.simplify(d.add(d.mul(factor, top), line[1]))
    return dim


def _known_multiple(facts: Facts, dim: Dim, divisor: int) -> bool:
    if (facts.multiples.get(dim) or 1) % divisor == 0:
        return True

    def divides(monomial: tuple[sympy.Expr, ...], coefficient: int) -> bool:
        for atom in monomial:
            coefficient *= facts.multiples.get(atom) or 1
        return coefficient % divisor == 0

    return bool(facts.multiples) and all(divides(*term) for term in terms(dim).items())


def _division(facts: Facts, dim: sympy.Expr) -> Dim:
    top, bottom = arguments(dim)
    remainder = isinstance(dim, nodes.Mod)
    if isinstance(bottom, int):
        variable, constant = split_constant(top)
        if _known_multiple(facts, variable, bottom):
            if remainder:
                return constant % bottom
            return d.add(d.floordiv(variable, bottom), constant // bottom)
        low, high = facts.interval(d.floordiv(top, bottom))
        if low == high:
            return d.sub(top, int(low) * bottom) if remainder else int(low)
        return dim
    for part in atoms(bottom):
        if isinstance(part, nodes.Select) and _may_split(facts, dim):
            test, a, b = arguments(part)
            then, otherwise = (d.substitute(dim, {part: value}) for value in (a, b))
            return facts.simplify(d.select(test, then, otherwise))
    # A factor of both sides cancels; where it is 0, so is the divisor.
    for factor in atoms(bottom):
        if all(divide_monomial(m, (factor,)) is not None for m in (*terms(top), *terms(bottom))):
            a, b = (d.divide_exactly(side, factor) or 0 for side in (top, bottom))
            return facts.simplify(d.mul(factor, d.mod(a, b)) if remainder else d.floordiv(a, b))
    if facts.proves(d.ge(top, 0)) and facts.proves(d.lt(top, bottom)):
        return top if remainder else 0
    return dim


def _extreme(facts: Facts, dim: sympy.Expr) -> Dim:
    beats = d.ge if isinstance(dim, nodes.Max) else d.le
    kept = list(arguments(dim))
    for arg in reversed(arguments(dim)):
        if any(other is not arg and facts.proves(beats(other, arg)) for other in kept):
            kept.remove(arg)
    return CONSTRUCTORS[type(dim)](*kept)


def _as_select(atom: sympy.Expr) -> tuple[Cond, Dim, Dim]:
    first, *rest = arguments(atom)
    if isinstance(atom, nodes.Select):
        return first, rest[0], rest[1]
    others = CONSTRUCTORS[type(atom)](*rest)
    if isinstance(atom, nodes.Broadcast):
        return d.eq(first, 1), others, first
    return (d.le if isinstance(atom, nodes.Min) else d.ge)(first, others), first, others


def _select(facts: Facts, dim: sympy.Expr) -> Dim:
    test, a, b = _as_select(dim)
    if (truth := facts.decide(test)) is not None:
        return facts.simplify(a if truth else b)
    if not _may_split(facts, dim):
        return dim
    then, otherwise = facts.given(test), facts.given(d.negate(test))
    if then.impossible or then.equal(a, b):
        return facts.simplify(b)
    if otherwise.impossible or otherwise.equal(a, b):
        return facts.simplify(a)
    if isinstance(dim, nodes.Broadcast):
        return dim
    a, b = (min(case.simplify(x), x, key=d.size) for case, x in ((then, a), (otherwise, b)))
    for extreme in (d.minimum, d.maximum):
        if then.equal(extreme(a, b), a) and otherwise.equal(extreme(a, b), b):
            return extreme(a, b)
    return d.select(test, a, b)


@memoized
def _first_piecewise(dim: Dim) -> sympy.Expr | None:
    if isinstance(dim, int):
        return None
    if isinstance(dim, _PIECEWISE):
        return dim
    return next((f for arg in arguments(dim) if (f := _first_piecewise(arg)) is not None), None)


def _comparison(facts: Facts, comparison: sympy.Expr) -> Cond:
    if (truth := _truth(facts, comparison)) is not None:
        return truth
    if (solved := periodic.solve(comparison)) != comparison:
        return facts.simplify(solved)
    atom = _first_piecewise(comparison)
    if atom is None or not _may_split(facts, comparison):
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


def _tightened(facts: Facts, comparison: sympy.Expr) -> Cond:
    """Drop a factor that is known to be positive: `batch*n == batch*m` is `n == m`."""
    dim = arguments(comparison)[0]
    for atom in atoms(dim):
        reduced = d.divide_exactly(dim, atom)
        if reduced is not None and facts.interval(atom)[0] >= 1:
            return facts.simplify(CONSTRUCTORS[type(comparison)](reduced))
    return comparison


def _truth(facts: Facts, comparison: sympy.Expr) -> bool | None:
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


def _junction(facts: Facts, junction: sympy.Expr) -> Cond:
    """Each part is judged where the others leave the answer open."""
    either = isinstance(junction, nodes.AnyOf)
    parts = list(arguments(junction))
    if either and any(
        set(parts_of(nodes.AnyOf, fact)) <= set(parts) for fact in facts.about(junction)
    ):
        return True
    if not _may_split(facts, junction) or len(parts) > 6:
        return junction
    join = d.any_of if either else d.all_of
    for part in sorted(parts, key=d.size, reverse=True):
        others = [other for other in parts if other != part]
        if not others:
            break
        undecided = facts.given(d.negate(join(others)) if either else join(others))
        truth = either if undecided.impossible else undecided.decide(part)
        if truth is either:
            return either
        if truth is not None:
            parts = others
    return join(parts)


_RULES: dict[type, Callable[[Facts, sympy.Expr], Dim]] = {
    **dict.fromkeys((nodes.FloorDiv, nodes.Mod), _division),
    **dict.fromkeys((nodes.Min, nodes.Max), _extreme),
    **dict.fromkeys((nodes.Select, nodes.Broadcast), _select),
    **dict.fromkeys((nodes.IsZero, nodes.NonZero, nodes.NonNegative), _comparison),
    **dict.fromkeys((nodes.All, nodes.AnyOf), _junction),
}
