"""Running a function on the inputs of a new graph. Its arguments and results may be nested."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from symshape.base.errors import Error
from symshape.dsl import calls, trees
from symshape.dsl.arguments import DTypeLike
from symshape.dsl.graph import DeclaredShape, Graph
from symshape.dsl.trees import Structure
from symshape.dsl.value import Value

Function: TypeAlias = Callable[..., Any]


class Leaf(NamedTuple):
    """An array among the arguments. It is `weak` if it stands for a Python number."""

    shape: DeclaredShape
    dtype: DTypeLike
    weak: bool = False


def name_of(function: Function) -> str:
    return str(getattr(function, "__name__", "main"))


def parameter_names(function: Function, count: int, keywords: Sequence[str] = ()) -> list[str]:
    """The names of the first so many parameters."""
    try:
        bound = inspect.signature(function).bind(*[None] * count, **dict.fromkeys(keywords))
    except TypeError as error:
        raise Error(f"{count} arguments do not fit the function's parameters: {error}") from None
    names: list[str] = []
    for name, given in bound.arguments.items():
        names += [name] if given is None else [f"{name}{i}" for i in range(len(given))]
    return names[:count]


def declare(function: Function, arguments: Structure, leaves: Sequence[Leaf]) -> Graph:
    """A graph with an input for each leaf of `(args, kwargs)`, named by its place in them."""
    args, kwargs = arguments.children()
    keywords = kwargs.entries()
    stems = [*parameter_names(function, args.num_children, keywords), *keywords]
    parts = zip([*args.children(), *kwargs.children()], stems, strict=True)
    names = trees.distinct(label for part in parts for label in trees.labels(*part))
    graph = Graph(name_of(function))
    for name, leaf in zip(names, leaves, strict=True):
        value = graph.input(name, leaf.shape, leaf.dtype)
        if leaf.weak:
            value._draft.weak.add(value._ir)
    return graph


def run(function: Function, graph: Graph, arguments: Structure) -> Any:
    """What the function returns for the graph's inputs."""
    inputs: list[Any] = list(graph.inputs.values())
    args, kwargs = arguments.unflatten(inputs)
    with calls.tracing(graph._typed):
        returned = function(*args, **kwargs)
    if not trees.flatten(returned)[0] and not isinstance(returned, tuple):
        raise Error(f"{name_of(function)} returns nothing")
    return returned


def add_outputs(graph: Graph, returned: Any) -> Structure:
    """An output for each leaf."""
    leaves, structure = trees.flatten(returned)
    for leaf in leaves:
        graph.output(leaf)
    return structure


def add_declared_outputs(graph: Graph, returned: Any) -> Structure | None:
    """The outputs of a function with declared shapes. None if they are a `Program`'s flat ones.

    In a flat result, a dict names the outputs, and a list of sizes or numbers is one vector.
    """
    if isinstance(returned, Mapping):
        named = list(returned.items())
    else:
        items = returned if isinstance(returned, list | tuple) else [returned]
        named = [(None, item) for item in items]
    if hasattr(returned, "_fields") or not all(_is_operand(item) for _, item in named):
        return add_outputs(graph, returned)
    for name, item in named:
        graph.output(item, name)
    return None


def _is_operand(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return all(not isinstance(item, Value) and _is_operand(item) for item in x)
    return x is not None and not isinstance(x, Mapping)
