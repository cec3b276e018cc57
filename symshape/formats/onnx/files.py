"""Reading an ONNX file into its protobuf, with no weight outside the file touched."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx.parser
import onnx.printer
from google.protobuf.message import DecodeError

from symshape.formats.atomic import write_atomically
from symshape.ir.errors import Error


def read_model(path: Path) -> onnx.ModelProto:
    try:
        if path.suffix.lower() == ".onnxtxt":
            model = onnx.parser.parse_model(path.read_text(encoding="utf-8-sig"))
        else:
            model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except (DecodeError, UnicodeDecodeError, onnx.parser.ParseError) as error:
        raise Error(f"{path} is truncated, or is no ONNX model: {error}") from None
    if not model.HasField("graph"):
        raise Error(f"{path} is empty, or is no ONNX model: it has no graph")
    return model


def write_model(model: onnx.ModelProto, path: Path) -> None:
    if path.suffix.lower() == ".onnxtxt":
        write_atomically(path, onnx.printer.to_text(model).encode())
    else:
        write_atomically(path, model.SerializeToString())
