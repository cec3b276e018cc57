"""Rewriting quotients and remainders under facts."""

from __future__ import annotations

from collections.abc import Iterable

import sympy

from symshape.symbolic import dims as d
from symshape.symbolic import periodic
from symshape.symbolic.dims import Cond, Dim, Symbol, nodes
from symshape.symbolic.dims.expressions import arguments
from symshape.symbolic.dims.polynomial import (
    atoms,
    divide_monomial,
    linear_in,
    split_constant,
    terms,
)
from symshape.symbolic.knowledge import Knowledge


def simplify_polynomial(facts: Knowledge, dim: Dim) -> Dim:
    """Let the quotients and remainders among the atoms of a sum or product cancel."""
    for atom in atoms(dim):
        if isinstance(atom, nodes.FloorDiv | nodes.Mod) and (line := linear_in(dim, atom)):
            top, bottom = arguments(atom)
            slope, rest = line
            if isinstance(atom, nodes.Mod) and isinstance(bottom, int):
                # A size plus its padding is a multiple: `n + (-n) % 8` is `8*((n + 7)//8)`.
                whole = d.add(d.mul(slope, top), rest)
                if isinstance(whole, int):
                    multiple = d.prod([slope, bottom, d.floordiv(top, bottom)])
                    return facts.simplify(d.sub(whole, multiple))
            elif isinstance(atom, nodes.FloorDiv) and (facts.multiples or facts.replaced):
                factor = d.divide_exactly(slope, bottom)  # `g*(c//g)` is `c` where `g` divides it
                if factor is not None and facts.simplify(d.mod(top, bottom)) == 0:
                    return facts.simplify(d.add(d.mul(factor, top), rest))
    return _in_common_units(facts, dim, atoms(dim))


def _in_common_units(facts: Knowledge, dim: Dim, parts: Iterable[sympy.Expr]) -> Dim:
    """Where 32 divides `h`, write `h//8` as `4*(h//32)` if that makes the whole shorter."""
    if not facts.remainders or periodic.pattern_of(dim) is not None:
        return dim
    slopes = {
        atom: pattern
        for atom in parts
        if (pattern := periodic.pattern_of(atom)) and pattern.growth > 0
        if facts.remainders.get(pattern.symbol)
    }
    units: dict[Symbol, sympy.Expr] = {}
    multiples = {}
    for atom in sorted(slopes, key=lambda atom: slopes[atom].slope):
        unit = units.setdefault(slopes[atom].symbol, atom)
        multiple = d.mul(slopes[atom].slope // slopes[unit].slope, unit)
        if unit is not atom and isinstance(rest := facts.simplify(d.sub(atom, multiple)), int):
            multiples[atom] = d.add(multiple, rest)
    if not multiples:
        return dim
    # Each unit stands for itself, so that the symbol inside it stays.
    rewritten = d.substitute(dim, {unit: unit for unit in slopes} | multiples)
    return facts.simplify(rewritten) if d.size(rewritten) < d.size(dim) else dim


def factor_by_factor(facts: Knowledge, dim: Dim) -> Cond | None:
    """`dim == 0` for two products that are rounded the same way, as a condition on each pair.

    `16*(h//4)*(w//4) == h*w` holds where 4 divides both sizes, or where one of them is 0.
    """
    if len(terms(dim)) != 2:
        return None
    (left, p), (right, q) = terms(dim).items()
    sides = [
        {x.symbol: (a, x.slope) for a in m if (x := periodic.pattern_of(a))} for m in (left, right)
    ]
    if not 2 <= len(left) == len(right) == len(sides[0]) or sides[0].keys() != sides[1].keys():
        return None
    pairs = []
    for symbol, (a, a_slope) in sides[0].items():
        b, b_slope = sides[1][symbol]
        if a_slope <= 0 or b_slope <= 0:
            return None
        a_scale, b_scale = (b_slope / a_slope).as_integer_ratio()
        pairs.append((d.mul(a_scale, a), d.mul(b_scale, b)))
        p, q = p * b_scale, q * a_scale
    for ordered in (pairs, [(b, a) for a, b in pairs]) if p == -q else ():
        if all(facts.proves(d.ge(a, b)) and facts.proves(d.ge(b, 0)) for a, b in ordered):
            equal = d.all_of(d.eq(a, b) for a, b in ordered)
            return d.any_of([equal, *(d.eq(larger, 0) for larger, _ in ordered)])
    return None


def _known_multiple(facts: Knowledge, dim: Dim, divisor: int) -> bool:
    if (facts.multiples.get(dim) or 1) % divisor == 0:
        return True

    def divides(monomial: tuple[sympy.Expr, ...], coefficient: int) -> bool:
        for atom in monomial:
            coefficient *= facts.multiples.get(atom) or 1
        return coefficient % divisor == 0

    return bool(facts.multiples) and all(divides(*term) for term in terms(dim).items())


def simplify_division(facts: Knowledge, dim: sympy.Expr) -> Dim:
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
        if isinstance(part, nodes.Select) and facts.may_split(dim):
            test, a, b = arguments(part)
            then, otherwise = (d.substitute(dim, {part: value}) for value in (a, b))
            return facts.simplify(d.select(test, then, otherwise))
    # A factor of both sides cancels; where it is 0, so is the divisor.
    for factor in atoms(bottom):
        if all(divide_monomial(m, (factor,)) is not None for m in (*terms(top), *terms(bottom))):
            a, b = (d.divide_exactly(side, factor) or 0 for side in (top, bottom))
            return facts.simplify(d.mul(factor, d.mod(a, b)) if remainder else d.floordiv(a, b))
    for quotient in (0, -1):
        rest = d.sub(top, d.mul(quotient, bottom))
        if facts.proves(d.ge(rest, 0)) and facts.proves(d.lt(rest, bottom)):
            return rest if remainder else quotient
    return _in_common_units(facts, dim, [*atoms(top), *atoms(bottom)])
