"""`InferenceSession` answers as onnxruntime's does."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from support import DATA, assert_same, feeds_of

import symshape as ss

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21], producer_name: "me", model_version: 7,
     doc_string: "Two halves", metadata_props: ["labels": "a b"]>
    halves (float[n, 2] x, float[n, ?] y, float[k] scale) => (float[?, 2] a, int64[n, ?] b)
    <float[1] scale = {2}> { a = Mul(x, scale) b = Cast<to = 7>(y) }""")
X = np.arange(6, dtype="float32").reshape(3, 2)


@pytest.fixture(scope="module")
def sessions():
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    arguments = MODEL.SerializeToString(), options, ["CPUExecutionProvider"]
    return ss.InferenceSession(*arguments), ort.InferenceSession(*arguments)


def test_it_describes_the_model(sessions):
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        ours, theirs = ([(x.name, x.type) for x in getattr(s, method)()] for s in sessions)
        assert ours == theirs
    assert [[x.shape for x in s.get_inputs()] for s in sessions] == [[["n", 2], ["n", None]]] * 2
    ours, theirs = (session.get_modelmeta() for session in sessions)
    assert ours._asdict() == {field: getattr(theirs, field) for field in ours._fields}
    assert sessions[0].get_providers() == sessions[1].get_providers()
    assert sessions[0].get_session_options().intra_op_num_threads == 1


@pytest.mark.parametrize(
    ("outputs", "feed"),
    [
        (None, {"y": X, "x": X}),
        (["b", "a", "b"], {"x": X[:0], "y": X[:0]}),
        ([], {"x": [[1, 2.5]], "y": [[3]]}),
        (None, {"x": X, "y": X[:1]}),  # one name, two sizes
        (["a"], {"x": X, "y": X, "scale": np.float32([3, 4])}),
        (["a"], {"x": X, "y": X}),  # the default is back
    ],
)
def test_it_runs_what_onnxruntime_runs(sessions, outputs, feed):
    assert_same(*(session.run(outputs, feed) for session in sessions))


@pytest.mark.parametrize(
    ("outputs", "feed", "message"),
    [
        (["c"], {"x": X, "y": X}, "no output 'c'"),
        ("a", {"x": X, "y": X}, "a list of output names"),
        (None, {"x": X}, "'y' .* is missing"),
        (None, {"x": X.T, "y": X}, r"'x' must be float32\[n, 2\]"),
        (None, {"x": X, "y": X.astype("float64")}, "must have dtype float32"),
    ],
)
def test_it_refuses_what_onnxruntime_refuses(sessions, outputs, feed, message):
    with pytest.raises(ss.Error, match=message):
        sessions[0].run(outputs, feed)


def test_a_provider_that_is_absent_is_passed_over():
    with pytest.warns(ss.Notice, match="CoreML"):
        session = ss.InferenceSession(MODEL, providers=[("CoreMLExecutionProvider", {})])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_a_model_is_the_same_from_a_path_bytes_or_a_proto():
    path = DATA / "models" / "stn_legacy.onnx"
    proto, feed = onnx.load(path), feeds_of(path)[0]
    graphs = [ss.load(path.read_bytes()), ss.load(proto), path, str(path)]
    proto.graph.ClearField("initializer")
    first, *others = (ss.compile(graph, "numpy").run(feed) for graph in graphs)
    for results in others:
        assert_same(results, first, 0)


@pytest.mark.parametrize("model", [b"", b"no model", onnx.ModelProto(), 7])
def test_what_is_no_model(model):
    for reader in (ss.load, ss.compile, ss.InferenceSession):
        with pytest.raises(ss.Error, match=r"no ONNX model|expected the path"):
            reader(model)


@pytest.mark.published
def test_rapidocr_reads_the_same_text(monkeypatch):
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr_onnxruntime import RapidOCR

    lines = ["Exact shapes 2026", "for every size"]
    image = Image.new("RGB", (520, 170), "white")
    ImageDraw.Draw(image).text(
        (20, 20), "\n".join(lines), "black", ImageFont.load_default(44), spacing=24
    )
    theirs, _ = RapidOCR()(np.array(image))
    monkeypatch.setattr(
        "rapidocr_onnxruntime.utils.infer_engine.InferenceSession", ss.InferenceSession
    )
    reader = RapidOCR()
    assert isinstance(reader.text_rec.session.session, ss.InferenceSession)
    ours, _ = reader(np.array(image))
    assert [line[1] for line in ours] == [line[1] for line in theirs]
    assert [line[1].replace(" ", "") for line in ours] == [x.replace(" ", "") for x in lines]
