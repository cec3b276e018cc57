"""What Python gets when it must branch on a comparison of sizes."""

from __future__ import annotations

import dis
import os
import sys
import warnings
from types import FrameType
from typing import Any

import sympy
from sympy.logic.boolalg import BooleanAtom

from symshape.base.errors import Error, Notice
from symshape.dsl.draft import Draft
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim

_ADVICE = "To choose when the program runs, pass the comparison to where() or cond()"
_EXTREMES = "In place of Python's max and min, write ss.maximum(n, 1) or ss.minimum(n, 1)"


class UndecidedError(Error, TypeError):
    """Python needs what only a run knows. sympy and NumPy expect a TypeError for this."""


def is_comparison(x: Any) -> bool:
    return isinstance(x, sympy.Basic) and bool(x.is_Relational or x.is_Boolean)


def as_formula(x: object) -> Dim | None:
    """A dim or a condition on dims; None for real arithmetic, such as `n ** -0.5`."""
    try:
        return d.normalize(x)
    except Error:
        return None


def decided(comparison: sympy.Basic, draft: Draft | None) -> bool:
    """The truth at every valid size. Without one, sizes count as unequal, and the user is told."""
    condition = as_formula(comparison)
    if condition is not None:
        truth = draft.facts.decide(condition) if draft else condition
        if isinstance(truth, int):
            return bool(truth)
    frame, level = _asker()
    text = comparison if condition is None else d.show(condition)
    problem = f"{line_of(frame)}: Python needs to know whether {text}, which only a run can tell"
    equalities = comparison.atoms(sympy.Eq, sympy.Ne)
    usual = comparison.xreplace({part: isinstance(part, sympy.Ne) for part in equalities})
    if not isinstance(usual, bool | BooleanAtom):
        raise UndecidedError(f"{problem}. {_ADVICE}. {_EXTREMES}")
    if _package(frame) != "sympy":  # which does mean the spelling
        notice = f"{problem}. It is taken as {usual} at every size. {_ADVICE}"
        warnings.warn(notice, Notice, stacklevel=level)
    return bool(usual)


def needs_number(subject: object) -> UndecidedError:
    """The error for `range(n)`, `int(n)` and `math.sqrt(n)`."""
    return UndecidedError(
        f"{line_of(_asker()[0])}: Python needs {subject} as a number, which only a run can tell. "
        "In place of range(n), write ss.arange(n), or loop with ss.scan. "
        "In arithmetic, use it as it is, as in n ** 0.5"
    )


def check_set_lookup(formula: sympy.Basic, draft: Draft | None, frame: FrameType) -> None:
    """`n in {1, 2}` only hashes `n` and finds nothing, so read the set from the calling code."""
    if frame.f_code.co_code[frame.f_lasti] != dis.opmap["CONTAINS_OP"]:
        return
    *_, last = (step for step in dis.get_instructions(frame.f_code) if step.offset < frame.f_lasti)
    if isinstance(last.argval, frozenset):
        equal = [sympy.Eq(formula, k, evaluate=False) for k in last.argval if type(k) is int]
        if decided(sympy.Or(*equal), draft):
            raise Error(f"{line_of(frame)}: a set cannot find the size {formula}: use a tuple")


def line_of(frame: FrameType) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _asker() -> tuple[FrameType, int]:
    """The nearest caller that is not a library acting for its own, and how far up it is."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and (
        _package(frame) in ("symshape", "numpy") or _package(frame) in sys.stdlib_module_names
    ):
        frame, level = frame.f_back, level + 1
    return frame, level
