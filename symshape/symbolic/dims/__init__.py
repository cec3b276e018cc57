"""Dims: integers, or sympy expressions over non-negative integer symbols.

The constructors here keep a normal form, so equal formulas are usually `==`. Do not use sympy's own
operators on dims: they neither expand products nor know our integer functions.
"""

from symshape.symbolic.dims.algebra import ceildiv, floordiv, maximum, minimum, mod, prod, total
from symshape.symbolic.dims.conditions import (
    all_of,
    any_of,
    broadcast,
    eq,
    ge,
    gt,
    implies,
    le,
    lt,
    ne,
    negate,
    select,
)
from symshape.symbolic.dims.expressions import Cond, Dim, Symbol, size, symbol, symbols_in
from symshape.symbolic.dims.nodes import is_condition
from symshape.symbolic.dims.parser import parse, parse_condition
from symshape.symbolic.dims.polynomial import add, divide_exactly, mul, neg, sub
from symshape.symbolic.dims.printer import aliases, is_plain_name, show
from symshape.symbolic.dims.transform import evaluate, normalize, substitute

__all__ = [
    "Cond",
    "Dim",
    "Symbol",
    "add",
    "aliases",
    "all_of",
    "any_of",
    "broadcast",
    "ceildiv",
    "divide_exactly",
    "eq",
    "evaluate",
    "floordiv",
    "ge",
    "gt",
    "implies",
    "is_condition",
    "is_plain_name",
    "le",
    "lt",
    "maximum",
    "minimum",
    "mod",
    "mul",
    "ne",
    "neg",
    "negate",
    "normalize",
    "parse",
    "parse_condition",
    "prod",
    "select",
    "show",
    "size",
    "sub",
    "substitute",
    "symbol",
    "symbols_in",
    "total",
]
