"""`build`, which compiles a model ahead of time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from symshape.api.files import Model, as_graph
from symshape.base.errors import Error
from symshape.dsl.graph import Graph
from symshape.infer import infer
from symshape.shipping.folder import build_folder


def build(
    model: Graph | Model,
    path: str | os.PathLike[str],
    name: str = "model",
    cpu: Iterable[str] | str | None = None,
    state: Mapping[str, str] | str | None = None,
) -> None:
    """Write a model as a C library, with its header, weights and sources, into a folder.

    `name` starts the library's names. `cpu` lists the CPUs to build its kernels for, and `state`
    is as in `compile`. `load_program` runs the folder from Python.
    """
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise Error(f"expected the path of a folder, not {path!r:.60}")
    build_folder(infer(as_graph(model)), Path(path), name, cpu, state)
