"""What every array function shares: finding its graph and its caller's line, and adding nodes."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn, ParamSpec, TypeVar, cast

import numpy as np
import sympy

from symshape.base.errors import Error, ShapeError
from symshape.dsl.branching import line_of
from symshape.dsl.draft import Draft
from symshape.dsl.registry import FUNCTIONS, OPERATIONS
from symshape.dsl.value import Value
from symshape.ir import graph as ir
from symshape.ir.requirements import OperandSize, Origin, Requirement
from symshape.rewrite.writer import Writer
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Cond, Dim

P = ParamSpec("P")
R = TypeVar("R")

_WRITER: ContextVar[Writer[Draft] | None] = ContextVar("writer", default=None)


def _values(arguments: Iterable[Any]) -> Iterator[Value]:
    for argument in arguments:
        if isinstance(argument, Value):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from _values(argument)
        elif isinstance(argument, slice):
            yield from _values((argument.start, argument.stop))


def _callers_line() -> str:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("symshape."):
        frame = frame.f_back
    return line_of(frame)


def as_one_call(body: Callable[P, R]) -> Callable[P, R]:
    """Run `body` as one call by the user: its nodes and its errors all name that call's line."""

    @functools.wraps(body)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if _WRITER.get() is not None:
            return body(*args, **kwargs)
        drafts = [value._draft for value in _values((*args, *kwargs.values()))]
        draft = min(drafts, key=lambda draft: draft.loose, default=None) or Draft(loose=True)
        origin = Origin("", body.__name__, _callers_line())
        try:
            with writing(Writer(draft, origin)), draft.all_or_nothing():
                results = body(*args, **kwargs)
        except Error as error:
            text = str(error)
            named = text if text.startswith(str(origin)) else f"{origin}: {text}"
            raise type(error)(named) from None
        for value in _values([results]):
            draft.name(value._ir, origin.op)
        return results

    return call


def traced(body: Callable[P, R]) -> Callable[P, R]:
    """One call by the user, which operators can find by its name."""
    call = OPERATIONS[body.__name__] = as_one_call(body)
    return call


def function(body: Callable[P, R]) -> Callable[P, R]:
    """A traced function that `symshape` exports."""
    call = FUNCTIONS[body.__name__] = traced(body)
    return call


@contextmanager
def writing(w: Writer[Draft]) -> Iterator[None]:
    """Array functions add to this writer's graph, and their nodes stem from its origin."""
    token = _WRITER.set(w)
    try:
        yield
    finally:
        _WRITER.reset(token)


@contextmanager
def users_code(subject: str) -> Iterator[None]:
    """Report what a user's function raises as that function's fault, with its line."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Error) and str(error).startswith("the pass"):
            raise
        lines = [
            f" at {Path(frame.f_code.co_filename).name}:{line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if not frame.f_globals["__name__"].startswith(("symshape.", "importlib", "contextlib"))
        ]
        place = lines[0] if lines else ""
        kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
        raise Error(f"{subject} failed{place}: {kind}{error}") from error


def plain_operand(operand: Any) -> Any:
    """A user's operand as `results` takes it."""
    if isinstance(operand, np.ndarray | np.generic):
        return OPERATIONS["asarray"](operand)
    if isinstance(operand, list | tuple):
        return list(map(d.normalize, operand))
    return d.normalize(operand) if isinstance(operand, sympy.Basic) else operand


def writer() -> Writer[Draft]:
    """The writer of the call in progress."""
    return cast(Writer[Draft], _WRITER.get())


def wrapped(value: ir.Value) -> Value:
    return Value(writer().builder, value)


def unwrapped(value: Value) -> ir.Value:
    return writer().builder.adopt(value._draft, value._ir)


def results(count: int, op: str, /, *operands: Any, **attrs: Any) -> tuple[Value, ...]:
    """Add an IR op. Operands are values, or the numbers and lists that a `Writer` takes."""
    inputs = [unwrapped(x) if isinstance(x, Value) else x for x in operands]
    return tuple(map(wrapped, writer().results(count, op, *inputs, **attrs)))


def node(op: str, /, *operands: Any, **attrs: Any) -> Value:
    return results(1, op, *operands, **attrs)[0]


def require(condition: Cond, reason: str, *sizes: Dim) -> None:
    """A condition that NumPy has and the IR's ops do not."""
    w = writer()
    w.builder.require(Requirement(condition, w.origin, reason, tuple(map(OperandSize, sizes))))


def fail(reason: str) -> NoReturn:
    raise ShapeError(reason)
