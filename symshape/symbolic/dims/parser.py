"""Dims from text. The text is parsed and never run; a quoted string is a symbol's name."""

from __future__ import annotations

import ast
import itertools
import warnings
from collections.abc import Callable

from symshape.base import limits
from symshape.base.errors import Error, LimitError
from symshape.symbolic.dims import algebra, conditions, polynomial
from symshape.symbolic.dims.expressions import Cond, Dim, symbol
from symshape.symbolic.dims.polynomial import add, mul, sub
from symshape.symbolic.dims.transform import power


def _dividing(operation: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim]:
    def divide(a: Dim, b: Dim) -> Dim:
        if b == 0:
            raise Error("it divides by zero")
        return operation(a, b)

    return divide


_BINARY: dict[type, Callable[[Dim, Dim], Dim]] = {
    ast.Add: add,
    ast.Sub: sub,
    ast.Mult: mul,
    ast.FloorDiv: _dividing(algebra.floordiv),
    ast.Mod: _dividing(algebra.mod),
    ast.Pow: power,
}
_COMPARISONS: dict[type, Callable[[Dim, Dim], Cond]] = {
    ast.Eq: conditions.eq,
    ast.NotEq: conditions.ne,
    ast.Lt: conditions.lt,
    ast.LtE: conditions.le,
    ast.Gt: conditions.gt,
    ast.GtE: conditions.ge,
}


def parse(text: str) -> Dim:
    return _parse(text, dim_from_tree, "a size")


def parse_condition(text: str) -> Cond:
    return _parse(text, condition_from_tree, "a condition")


def _parse(text: str, convert: Callable[[ast.expr], Dim], what: str) -> Dim:
    quoted = repr(text if len(text) <= 60 else text[:57] + "...")
    try:
        return convert(syntax_tree(text, limits.FORMULA_TEXT))
    except RecursionError:
        raise LimitError(f"cannot read {quoted} as {what}: it is nested too deeply") from None
    except Error as error:
        raise type(error)(f"cannot read {quoted} as {what}: {error}") from None


def syntax_tree(text: str, longest: int | None = None) -> ast.expr:
    if longest is not None and len(text) > longest:
        raise LimitError(f"it is longer than the limit of {longest} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise Error("it is not a Python expression") from None


def dim_from_tree(tree: ast.expr) -> Dim:
    match tree:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return add(number, 0)
        case ast.Name(name) | ast.Constant(str(name)) if name:
            return symbol(name)
        case ast.UnaryOp(ast.USub(), operand):
            return polynomial.neg(dim_from_tree(operand))
        case ast.BinOp(left, operator, right) if type(operator) in _BINARY:
            return _BINARY[type(operator)](dim_from_tree(left), dim_from_tree(right))
        case ast.IfExp(test, then, otherwise):
            condition = condition_from_tree(test)
            return conditions.select(condition, dim_from_tree(then), dim_from_tree(otherwise))
        # Exporters write sympy's spelling.
        case ast.Call(ast.Name("min" | "Min"), [_, _, *_] as args, []):
            return algebra.minimum(*map(dim_from_tree, args))
        case ast.Call(ast.Name("max" | "Max"), [_, _, *_] as args, []):
            return algebra.maximum(*map(dim_from_tree, args))
        case ast.Call(ast.Name("Mod"), [left, right], []):
            return _BINARY[ast.Mod](dim_from_tree(left), dim_from_tree(right))
        case ast.Call(ast.Name("floor"), [operand], []):
            return _BINARY[ast.FloorDiv](*_fraction(operand))
        case ast.Call(ast.Name("ceiling" | "ceil"), [operand], []):
            top, bottom = _fraction(operand)
            return polynomial.neg(_BINARY[ast.FloorDiv](polynomial.neg(top), bottom))
    raise Error("a size has integers, names, + - * // % **, min, max and `a if c else b`")


def _fraction(tree: ast.expr) -> tuple[Dim, Dim]:
    match tree:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
            (a, b), (c, d) = _fraction(left), _fraction(right)
            if isinstance(operator, ast.Mult):
                return mul(a, c), mul(b, d)
            if isinstance(operator, ast.Div):
                return mul(a, d), mul(b, c)
            return _BINARY[type(operator)](mul(a, d), mul(c, b)), mul(b, d)
    return dim_from_tree(tree), 1


def condition_from_tree(tree: ast.expr) -> Cond:
    match tree:
        case ast.Constant(bool(truth)):
            return truth
        case ast.UnaryOp(ast.Not(), operand):
            return conditions.negate(condition_from_tree(operand))
        case ast.BoolOp(operator, parts):
            join = conditions.all_of if isinstance(operator, ast.And) else conditions.any_of
            return join(map(condition_from_tree, parts))
        case ast.Compare(left, signs, rest) if all(type(sign) in _COMPARISONS for sign in signs):
            sides = itertools.pairwise(map(dim_from_tree, [left, *rest]))
            return conditions.all_of(
                _COMPARISONS[type(sign)](*pair) for sign, pair in zip(signs, sides, strict=True)
            )
    raise Error("a condition compares sizes with == != < <= > >=, joined by and, or, not")
