"""A typed graph as a standard ONNX model. Requirements are not written: ONNX has no assertions."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from symshape.formats.onnx.downgrade import OpsetTooOldError
from symshape.formats.onnx.export_forms import standardize
from symshape.formats.onnx.export_graph import GraphWriter, ModelState
from symshape.formats.onnx.importer import MODEL_FIELDS, OLDEST_OPSET
from symshape.ir.errors import Error, Notice
from symshape.ir.graph import Graph

DEFAULT_OPSET = 21
RUNNABLE_OPSET = 28  # the newest that onnxruntime 1.32 loads
_LEAST_IR_VERSION = 4  # before it, every weight had to be an input too


def export_model(graph: Graph) -> onnx.ModelProto:
    """The model's own opset is kept, or raised as little as its nodes allow."""
    model = _with_metadata(graph.metadata)
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    first = opsets.setdefault("", DEFAULT_OPSET)
    if first < OLDEST_OPSET:
        raise Error(f"the opset must be {OLDEST_OPSET} or later, not {first}")
    while True:
        standard = standardize(graph, opsets[""], from_onnx="opsets" in graph.metadata)
        try:
            GraphWriter(ModelState(standard, opsets), None).write(standard, model.graph)
            break
        except OpsetTooOldError as error:
            if first <= RUNNABLE_OPSET < error.needed:
                warnings.warn(f"{error}, which onnxruntime may not load", Notice, stacklevel=2)
            opsets[""] = error.needed
            model.ClearField("graph")
        except UnicodeEncodeError as error:
            raise Error(f"ONNX cannot hold the name {error.object!r}: it is not Unicode") from None
    model.ClearField("opset_import")
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in opsets.items())
    least = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    model.ir_version = max(model.ir_version, least, _LEAST_IR_VERSION)
    return model


def _with_metadata(metadata: Mapping[str, Any]) -> onnx.ModelProto:
    """A model without a graph. A user may have written the metadata, in a `.ssir` file."""
    try:
        model = onnx.ModelProto(producer_name="symshape")
        for key in filter(metadata.get, ("ir_version", *MODEL_FIELDS)):
            setattr(model, key, metadata[key])
        helper.set_model_props(model, metadata.get("properties", {}))
        for domain, version in metadata.get("opsets", {}).items():
            model.opset_import.add(domain=domain, version=version)
            if not 0 <= version < 2**31:
                raise ValueError(f"there is no opset {version}")
        for name, stated in metadata.get("outputs", {}).items():
            onnx.ValueInfoProto(name=name).type.ParseFromString(bytes.fromhex(stated))
    except (TypeError, ValueError, AttributeError, DecodeError) as error:
        raise Error(f"the graph's metadata does not fit an ONNX model: {error}") from None
    return model
