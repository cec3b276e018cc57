"""`load` and `save`, which choose a format by the file's extension."""

from __future__ import annotations

import os
from pathlib import Path

from symshape.base.errors import Error
from symshape.dsl.graph import Graph, unwrap, wrap
from symshape.formats.atomic import write_atomically
from symshape.formats.ssir import read_ssir
from symshape.infer import infer
from symshape.ir import graph as ir
from symshape.ir.text import print_graph

_NOT_MODELS = {
    ".pdiparams": "holds only weights: give the .json program beside it",
    ".pdmodel": "is in Paddle's old format: save the model with Paddle 3, which writes .json",
    **dict.fromkeys((".pt", ".pth", ".safetensors"), "is a checkpoint: export the model to ONNX"),
}


def load(path: str | os.PathLike[str]) -> Graph:
    """Read a model: `.onnx`, `.onnxtxt`, `.ssir` or a Paddle `.json`.

    Any other file is taken for binary ONNX. Shapes are inferred when the model is analysed or
    compiled, and large weights are read when they are needed.
    """
    file = _as_path(path)
    suffix = file.suffix.lower()
    if suffix in _NOT_MODELS:
        raise Error(f"{file} {_NOT_MODELS[suffix]}")
    return wrap({".ssir": read_ssir, ".json": _read_paddle}.get(suffix, _read_onnx)(file))


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write a model, with its inferred shapes, as `.onnx`, `.onnxtxt` or `.ssir`.

    A failure leaves an existing file whole. ONNX weights past 2 GB go into `<path>.data`.
    """
    file = _as_path(path)
    suffix = file.suffix.lower()
    if suffix not in (".onnx", ".onnxtxt", ".ssir"):
        raise Error(f"cannot write {file}: its name must end in .onnx, .onnxtxt or .ssir")
    typed = infer(unwrap(graph))
    if suffix == ".ssir":
        write_atomically(file, print_graph(typed).encode())
        return
    from symshape.formats.onnx.export import export_model
    from symshape.formats.onnx.files import write_model

    write_model(export_model(typed), file)


def _as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise Error(f"expected the path of a file, not {path!r:.60}")
    return Path(path)


def _read_paddle(file: Path) -> ir.Graph:
    from symshape.formats.paddle.importer import import_program

    return import_program(file)


def _read_onnx(file: Path) -> ir.Graph:
    from symshape.formats.onnx.files import read_model_lazily
    from symshape.formats.onnx.importer import import_model

    model, weights = read_model_lazily(file)
    return import_model(model, file.absolute(), weights)
