"""`jit`, which compiles a plain function of values."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from symshape.api.compiling import compile
from symshape.base.errors import Error
from symshape.dsl.arguments import DTypeLike, listed
from symshape.dsl.graph import Graph
from symshape.runtime.program import Program
from symshape.symbolic.dims import Dim


def trace(
    function: Callable[..., Any],
    *shapes: Sequence[Dim],
    dtype: DTypeLike | Sequence[DTypeLike] = "float32",
) -> Graph:
    """The graph of a function, with an input for each shape, named after its parameter.

    The function returns one value, a tuple of them, or a dict that names them.
    """
    name = getattr(function, "__name__", "main")
    dtypes = listed(dtype) * (1 if isinstance(dtype, list | tuple) else len(shapes))
    if len(dtypes) != len(shapes):
        raise Error(f"{name} has {len(shapes)} shapes, but {len(dtypes)} dtypes")
    graph = Graph(name)
    returned = function(*map(graph.input, _input_names(function, len(shapes)), shapes, dtypes))
    if returned is None:
        raise Error(f"{name} returns nothing")
    if isinstance(returned, Mapping):
        for key, value in returned.items():
            graph.output(value, key)
    else:
        for value in returned if isinstance(returned, list | tuple) else [returned]:
            graph.output(value)
    return graph


def _input_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        bound = inspect.signature(function).bind(*[None] * count)
    except TypeError as error:
        raise Error(f"{count} shapes do not fit the function's parameters: {error}") from None
    names: list[str] = []
    for name, given in bound.arguments.items():
        names += [name] if given is None else [f"{name}{i}" for i in range(len(given))]
    return names


def jit(
    *shapes: Sequence[Dim],
    dtype: DTypeLike | Sequence[DTypeLike] = "float32",
    backend: str = "auto",
    threads: int | None = None,
) -> Callable[[Callable[..., Any]], Program]:
    """A decorator that traces a function with these input shapes and compiles it, once."""
    if any(inspect.isfunction(shape) for shape in shapes):
        raise Error("jit needs the shapes of the inputs, as in @jit([batch, 128])")

    def decorate(function: Callable[..., Any]) -> Program:
        program = compile(trace(function, *shapes, dtype=dtype), backend, threads)
        functools.update_wrapper(program, function, updated=())
        return program

    return decorate
