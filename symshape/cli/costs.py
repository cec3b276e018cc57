"""`symshape cost`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from symshape.api.analysis import analyze
from symshape.api.files import load
from symshape.base.errors import Error
from symshape.dsl.graph import unwrap


def costed(
    model: Path, given: dict[str, Any], fit: str | None, memory: str | None
) -> tuple[dict[str, Any], str]:
    """The JSON data and the text. With a dim to `fit`, the figures are those at its best size."""
    graph = load(model)
    declared = {symbol.name for symbol in unwrap(graph).input_symbols()}
    # A number for any other name may be for a size that data decides, which only inference names.
    later = {
        name: int(size)
        for name, size in given["dims"].items()
        if name not in declared and re.fullmatch(r"\d{1,18}", size)
    }
    first = {name: size for name, size in given["dims"].items() if name not in later}
    cost = analyze(graph, **given | {"dims": first}).cost().at(later)
    if fit is None or memory is None:
        return cost.to_dict(), str(cost)
    fit, memory = fit.strip(), memory.strip()
    if fit in given["dims"]:
        raise Error(f"--fit looks for the size of {fit!r}, so leave out --dim {fit}=...")
    size = cost.fit(fit, memory)
    if size is None:
        title = f"Every valid size of {fit} fits in {memory}"
    else:
        title = f"The largest valid size that fits in {memory}: {fit}={size}"
        cost = cost.at({fit: size})
    return cost.to_dict() | {"fit": {"dim": fit, "size": size}}, f"{title}\n\n{cost}"
