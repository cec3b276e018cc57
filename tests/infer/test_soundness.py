"""Random models against onnxruntime. SYMSHAPE_LONG=1 tries many more."""

import os

import numpy as np
import onnx
import pytest
from observed import REFUSED, contradictions, observer
from random_models import random_model

import symshape as ss
from symshape.formats.onnx.importer import import_model
from symshape.infer import infer
from symshape.ir.errors import LimitError

MODELS = 20_000 if os.environ.get("SYMSHAPE_LONG") else 300
FEEDS = 12


def has_a_result(node, arrays):
    """Whether the spec gives a result to a node that onnxruntime has run; it checks less."""
    x = [arrays.get(name) for name in node.input]
    y = arrays[node.output[0]]
    attrs = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    match node.op_type:
        case "Concat":
            return len({tuple(np.delete(part.shape, attrs["axis"])) for part in x}) == 1
        case "ArgMax":
            return x[0].shape[attrs["axis"]] > 0
        case "Reshape" if -1 in x[1]:
            # Beside a 0, onnxruntime's -1 is not always the one that cancelling gives.
            return all(size or wanted == -1 for size, wanted in zip(y.shape, x[1], strict=True))
        case "MaxPool" | "AveragePool":
            # Where no window fits, it rounds the count towards 0 and the spec rounds it down.
            extent = (attrs["kernel_shape"][0] - 1) * attrs.get("dilations", [1])[0] + 1
            return x[0].shape[2] + sum(attrs.get("pads", [])) >= extent
    return True


def trial(seed):
    """How many feeds ran, and what the first to contradict the analysis says."""
    model, draw = random_model(seed)
    try:
        graph, refusal = infer(import_model(model)), None
    except ss.ShapeError as error:
        graph, refusal = None, str(error)
    except LimitError:  # it claims nothing
        return 0, None
    for info in model.graph.input:  # onnxruntime's own inference aborts on some negative sizes
        info.type.tensor_type.ClearField("shape")
    try:
        observe = observer(model)
    except REFUSED:
        return 0, None
    ran = 0
    for _ in range(FEEDS):
        try:
            arrays = observe(draw())
        except REFUSED:
            continue
        if all(has_a_result(node, arrays) for node in model.graph.node):
            ran += 1
            if fault := refusal or next(contradictions(graph, arrays), None):
                return ran, fault
    return ran, None


@pytest.mark.parametrize("part", range(3))
def test_no_run_contradicts_the_analysis(part):
    outcomes = {seed: trial(seed) for seed in range(part, MODELS, 3)}
    assert {seed: fault for seed, (_, fault) in outcomes.items() if fault} == {}
    assert sum(ran for ran, _ in outcomes.values()) > len(outcomes) * FEEDS // 3
