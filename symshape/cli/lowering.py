"""`symshape lower`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from symshape._checking import advising
from symshape._files import load
from symshape._options import inferred
from symshape.ir.errors import Error
from symshape.ir.text import print_graph
from symshape.ir.verify import verify
from symshape.lower import backends
from symshape.lower.pipeline import run_passes


def check_target(target: Path, emit: str) -> None:
    """Refuse a name under which the text would be taken for a model, and fail to load."""
    suffix = target.suffix.lower()
    if suffix in (".onnx", ".onnxtxt") or (suffix == ".ssir" and emit != "ir"):
        what = "symshape's text form: name it .ssir" if emit == "ir" else "source code"
        raise Error(f"cannot write {target}: `lower` writes {what}")


def lowered(model: Path, sizes: dict[str, Any], passes: str | None, emit: str) -> str:
    """The text of the program. Passes that the user names are verified one by one."""
    source = load(model)
    with advising(source, **sizes):
        graph = inferred(source, **sizes)
    for name in (passes or "").replace(",", " ").split():
        graph = run_passes(graph, [name])
        verify(graph)
    rest = None if passes is None else ()
    if emit != "ir":
        return backends.emit(graph, rest, emit)
    graph = backends.lowered(graph, rest)
    verify(graph)
    return print_graph(graph)
