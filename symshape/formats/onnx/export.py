"""A typed graph as a standard ONNX model. Requirements are not written: ONNX has no assertions."""

from __future__ import annotations

import warnings

import onnx
from onnx import helper

from symshape.formats.onnx.downgrade import NEWEST_OPSET, OpsetTooOldError
from symshape.formats.onnx.export_forms import standardize
from symshape.formats.onnx.export_graph import GraphWriter, ModelState
from symshape.formats.onnx.importer import MODEL_FIELDS, OLDEST_OPSET
from symshape.ir.errors import Error, Notice
from symshape.ir.graph import Graph

DEFAULT_OPSET = 21
RUNNABLE_OPSET = 28  # the newest that onnxruntime 1.32 loads
_LEAST_IR_VERSION = 4  # before it, every weight had to be an input too


def export_model(graph: Graph, opset: int | None = None) -> onnx.ModelProto:
    """Without an `opset`, the model's own is kept, or raised as little as its nodes allow."""
    if opset is not None and not OLDEST_OPSET <= opset <= NEWEST_OPSET:
        raise Error(f"the opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset}")
    opsets = dict(graph.metadata.get("opsets", {}))
    version = first = opset or opsets.get("", DEFAULT_OPSET)
    while True:
        standard = standardize(graph, version, from_onnx="opsets" in graph.metadata)
        try:
            model = _written(standard, opsets | {"": version})
        except OpsetTooOldError as error:
            if opset is not None:
                raise
            if first <= RUNNABLE_OPSET < error.needed:
                warnings.warn(f"{error}, which onnxruntime may not load", Notice, stacklevel=2)
            version = error.needed
        else:
            return model


def _written(graph: Graph, opsets: dict[str, int]) -> onnx.ModelProto:
    model, metadata = onnx.ModelProto(producer_name="symshape"), graph.metadata
    GraphWriter(ModelState(graph, opsets), None).write(graph, model.graph)
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in opsets.items())
    least = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    model.ir_version = max(metadata.get("ir_version", 0), least, _LEAST_IR_VERSION)
    for key in MODEL_FIELDS:
        if metadata.get(key):
            setattr(model, key, metadata[key])
    helper.set_model_props(model, metadata.get("properties", {}))
    return model
