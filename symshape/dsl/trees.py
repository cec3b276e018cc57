"""Nested dicts, lists, tuples and named tuples of operands."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import optree

from symshape.base.errors import Error

Structure: TypeAlias = optree.PyTreeSpec


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    """None holds no leaf, and a dict's go in the order of its sorted keys."""
    return optree.tree_flatten(tree, is_leaf)


def labels(structure: Structure, stem: str) -> list[str]:
    """A name for each leaf, such as `params.layers.0.bias`."""
    return [".".join([stem, *map(str, path)]) for path in structure.paths()]


def distinct(names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += "_"
        found[name] = None
    return list(found)


def leaves_like(structure: Structure, tree: Any, what: str) -> list[Any]:
    leaves, found = flatten(tree)
    if found != structure:
        raise Error(f"{what} must be nested as {outline(structure)}, not as {outline(found)}")
    return leaves


def outline(structure: Structure) -> str:
    return str(structure).removeprefix("PyTreeSpec(").removesuffix(")")


def spread(items: Any, structure: Structure) -> list[Any]:
    """An item for each leaf, where one item may stand for a whole branch."""
    return optree.broadcast_prefix(items, structure.unflatten(range(structure.num_leaves)))
