"""The passes by name, and the order in which each back end runs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from symshape.ir.errors import Error
from symshape.ir.graph import Graph
from symshape.lower.passes.cse import cse
from symshape.lower.passes.dce import dce
from symshape.lower.passes.decompose import decompose
from symshape.lower.passes.fold import fold
from symshape.lower.passes.fuse import fuse
from symshape.lower.passes.products import products
from symshape.lower.passes.prune import prune_empty

PASSES: dict[str, Callable[[Graph], Graph]] = {
    "decompose": decompose,
    "fold": fold,
    "cse": cse,
    "prune-empty": prune_empty,
    "dce": dce,
    "products": products,
    "fuse": fuse,
}
# The reference back end keeps ops whole, so that it shares no formula with the others.
REFERENCE = ("fold", "cse", "prune-empty", "dce")
# Pruning comes first too, while each op still has its own rule for empty operands.
BEFORE_FUSION = ("fold", "prune-empty", "decompose", "products", *REFERENCE)


def run_passes(graph: Graph, names: Iterable[str]) -> Graph:
    for name in names:
        if name not in PASSES:
            raise Error(f"there is no pass {name!r}; the passes are {', '.join(PASSES)}")
        graph = PASSES[name](graph)
    return graph
