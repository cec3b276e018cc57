"""`load` and `save`, which choose a format by the file's extension."""

from __future__ import annotations

import os
from pathlib import Path

from symshape.dsl.graph import Graph, wrap
from symshape.formats.onnx.files import read_model
from symshape.formats.onnx.importer import import_model


def load(path: str | os.PathLike[str]) -> Graph:
    """Read a model. Its shapes are inferred when it is analysed or compiled."""
    file = Path(path)
    return wrap(import_model(read_model(file), file.parent))
