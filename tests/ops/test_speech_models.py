"""Piper and Kokoro against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import helper
from published import feed
from support import oracle

from symshape import onnx_backend

pytestmark = pytest.mark.published


def distance(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def test_piper(published, backend):
    model = onnx.load(published("piper"))
    prepared, expected = onnx_backend.prepare(model, backend=backend), oracle(model)
    for sizes in [(1, 1), (2, 9), (3, 4), (1, 40)]:
        inputs = feed("piper", *sizes)
        assert distance(prepared.run(inputs)[0], expected(inputs)[0]) < 2e-4


def test_kokoro(published, backend):
    """Kokoro takes the phase of STFT bins that hold only rounding noise, so no two runtimes give
    the same wave. The model is cut there, and each half must agree on the same inputs."""
    model = onnx.load(published("kokoro"))
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    given, stft.output[0] = stft.output[0], "spectra"
    model.graph.input.append(helper.make_tensor_value_info(given, 1, [1, "frames", 11, 2]))
    model.graph.output.append(onnx.ValueInfoProto(name="spectra"))
    prepared = onnx_backend.prepare(model, backend=backend)
    whole = onnx.load(published("kokoro"))
    whole.graph.output.append(onnx.ValueInfoProto(name=given))
    expected = oracle(whole)
    for length in (1, 7, 20):
        inputs = feed("kokoro", 1, length)
        wave, spectra = expected(inputs)
        got = prepared.run(inputs | {given: spectra})
        assert distance(got[0], wave) < 1e-3
        assert distance(got[1], spectra) < 2e-2  # sines of phases that run into the thousands
        assert np.isfinite(prepared.run(inputs | {given: got[1]})[0]).all()
