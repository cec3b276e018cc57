"""Dims and conditions as the Python expressions that a person would write."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Iterable
from enum import IntEnum

import sympy

from symshape.symbolic.dims.expressions import Dim, DimCall, Symbol, arguments, memoized
from symshape.symbolic.dims.polynomial import (
    Monomial,
    add,
    atoms,
    common_factor,
    content,
    divide_exactly,
    from_terms,
    linear_in,
    mul,
    neg,
    split_constant,
    terms,
)


class _Binding(IntEnum):
    """How tightly a piece of text holds together."""

    CONDITIONAL = 0
    OR = 1
    AND = 2
    COMPARISON = 3
    SUM = 4
    QUOTIENT = 5
    PRODUCT = 6
    ATOM = 7


_Text = tuple[str, _Binding]


def is_plain_name(name: str) -> bool:
    """Whether a symbol's name can stand in a formula as it is."""
    reserved = keyword.iskeyword(name) or name in ("min", "max")
    return name.isascii() and name.isidentifier() and not reserved


def _alias(name: str) -> str:
    if is_plain_name(name):
        return name
    word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "dim"
    word = f"dim_{word}" if word[0].isdigit() else word
    return word if is_plain_name(word) else f"{word}_"


def aliases(symbols: Iterable[Symbol]) -> dict[Symbol, str]:
    """A distinct identifier for each symbol: its own name where that is one."""
    ordered = sorted(set(symbols), key=lambda s: (not is_plain_name(s.name), s.name))
    names: dict[Symbol, str] = {}
    taken: set[str] = set()
    for item in ordered:
        name = _alias(item.name)
        while name in taken:
            name += "_"
        names[item] = name
        taken.add(name)
    return names


def show(dim: Dim, spell: Callable[[Symbol], str] | None = None, never_fails: bool = False) -> str:
    """Print a dim or a condition. By default an odd name is aliased only inside a formula.

    `never_fails` is for text that will be run: a division by 0 gives 0, as in `evaluate`.
    """
    if isinstance(dim, int):
        return str(dim)
    return _Printer(spell, never_fails).text(dim)[0] if spell else _show_plainly(dim)


@memoized
def _show_plainly(dim: sympy.Expr) -> str:
    return (
        str(dim.name)
        if isinstance(dim, Symbol)
        else _Printer(lambda s: _alias(s.name)).text(dim)[0]
    )


class _Printer:
    def __init__(self, spell: Callable[[Symbol], str], never_fails: bool = False) -> None:
        self.spell = spell
        self.never_fails = never_fails

    def at_least(self, binding: _Binding, dim: Dim) -> str:
        text, actual = self.text(dim)
        return text if actual >= binding else f"({text})"

    def text(self, dim: Dim) -> _Text:
        if isinstance(dim, int):
            return str(dim), _Binding.ATOM if dim >= 0 else _Binding.SUM
        if isinstance(dim, Symbol):
            return self.spell(dim), _Binding.ATOM
        if isinstance(dim, DimCall):
            return self.call(dim.operator, arguments(dim))
        forms = (self.factored(dim), self.sum(dim), self.shifted_quotient(dim))
        return min((form for form in forms if form), key=lambda form: len(form[0]))

    def call(self, operator: str, args: tuple[Dim, ...]) -> _Text:
        match operator:
            case "min" | "max":
                return f"{operator}({', '.join(self.text(arg)[0] for arg in args)})", _Binding.ATOM
            case "//" | "%":
                return self.quotient(args[0], "//" if operator == "//" else " % ", args[1])
            case "broadcast" if len(args) > 2:  # a chain, with no brackets
                test = f"{self.at_least(_Binding.SUM, args[0])} != 1"
                return self.conditional(test, args[0], self.call(operator, args[1:]))
            case "broadcast":
                test = f"{self.at_least(_Binding.SUM, args[0])} == 1"
                return self.conditional(test, args[1], self.text(args[0]))
            case "if":
                test = self.at_least(_Binding.OR, args[0])
                return self.conditional(test, args[1], self.text(args[2]))
            case "and":
                return " and ".join(self.at_least(_Binding.AND, arg) for arg in args), _Binding.AND
            case "or":
                parts = (self.at_least(_Binding.COMPARISON, arg) for arg in args)
                return " or ".join(parts), _Binding.OR
        return self.comparison(args[0], operator)

    def conditional(self, test: str, then: Dim, otherwise: _Text) -> _Text:
        text = f"{self.at_least(_Binding.OR, then)} if {test} else {otherwise[0]}"
        return text, _Binding.CONDITIONAL

    def quotient(self, top: Dim, sign: str, bottom: Dim) -> _Text:
        divisor = self.at_least(_Binding.ATOM, bottom)
        text = self.at_least(_Binding.PRODUCT, top) + sign + divisor
        if self.never_fails and not isinstance(bottom, int):
            return f"{text} if {divisor} else 0", _Binding.CONDITIONAL
        return text, _Binding.QUOTIENT

    def shifted_quotient(self, dim: Dim) -> _Text | None:
        """`(h + 1)//2 - 1` reads better as `(h - 1)//2`."""
        variable, constant = split_constant(dim)
        if not isinstance(variable, DimCall) or variable.operator != "//":
            return None
        top, bottom = arguments(variable)
        if not isinstance(bottom, int):
            return None
        return self.quotient(add(top, constant * bottom), "//", bottom)

    def factored(self, dim: Dim) -> _Text | None:
        """`h*w - h - w + 1` reads better as `(h - 1)*(w - 1)`."""
        factors = _factorize(dim)
        if len(factors) < 2:
            return None
        return "*".join(self.at_least(_Binding.ATOM, part) for part in factors), _Binding.PRODUCT

    def product(self, monomial: Monomial, coefficient: int) -> _Text:
        if not monomial:
            return self.text(coefficient)
        if coefficient == 1 and len(monomial) == 1:
            return self.text(monomial[0])
        factors = [str(coefficient)] if coefficient != 1 else []
        for atom in dict.fromkeys(monomial):
            count = monomial.count(atom)
            factors.append(self.at_least(_Binding.ATOM, atom) + (f"**{count}" if count > 1 else ""))
        return "*".join(factors), _Binding.PRODUCT

    def sum(self, dim: Dim) -> _Text:
        ordered = sorted(terms(dim).items(), key=lambda term: term[1] < 0)
        if len(ordered) == 1 and ordered[0][1] > 0:
            return self.product(*ordered[0])
        text = ""
        for monomial, coefficient in ordered:
            part, binding = self.product(monomial, abs(coefficient))
            if binding < (_Binding.QUOTIENT if text or coefficient > 0 else _Binding.PRODUCT):
                part = f"({part})"
            if text:
                text += f" {'-' if coefficient < 0 else '+'} {part}"
            else:
                text = f"-{part}" if coefficient < 0 else part
        return text, _Binding.SUM

    def comparison(self, dim: Dim, sign: str) -> _Text:
        """`dim` compared with 0, with its negative terms moved to the right."""
        left = from_terms({m: c for m, c in terms(dim).items() if m and c > 0})
        right = add(left, neg(dim))
        if left == 0:
            right, constant = split_constant(right)
            left, sign, right = right, sign.replace(">", "<"), -constant
        sides = (self.at_least(_Binding.SUM, side) for side in (left, right))
        return f" {sign} ".join(sides), _Binding.COMPARISON


@memoized
def _factorize(dim: Dim) -> tuple[Dim, ...]:
    """Factors that multiply out to `dim`: a number, shared atoms, and sums such as `h + 2`."""
    if len(terms(dim)) < 2 or all(len(monomial) < 2 for monomial in terms(dim)):
        return (dim,)
    number = content(dim) if split_constant(dim)[1] % content(dim) == 0 else 1
    shared = common_factor(dim)
    rest = divide_exactly(dim, mul(number, from_terms({shared: 1})))
    assert rest is not None
    head: tuple[Dim, ...] = (*([number] if number > 1 else []), *shared)
    for atom in atoms(rest):
        slope = (linear_in(rest, atom) or (0,))[0]
        if len(terms(slope)) > 1:
            for part in _factorize(slope):
                other = None if isinstance(part, int) else divide_exactly(rest, part)
                if other is not None:
                    return (*head, *_factorize(other), part)
    return (*head, rest)
