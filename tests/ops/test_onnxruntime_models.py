"""Models as onnxruntime's optimisers and quantisers write them: exact shapes, and its values."""

import logging

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer
from published import feed as published_feed
from support import DATA, feeds_of, oracle

from symshape import onnx_backend
from symshape.formats.onnx.importer import import_model
from symshape.infer import infer
from symshape.symbolic import dims as d

pytestmark = pytest.mark.filterwarnings("error::symshape.base.errors.Notice")


def optimised(source, target, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(target), 4
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def fused(source, target, feeds, options=None):
    kind = {"gpt2": "gpt2", "llama": "gpt2", "vit": "vit"}.get(source.stem.split("_")[0], "bert")
    model = optimizer.optimize_model(str(source), kind, opt_level=0, optimization_options=options)
    model.save_model_to_file(str(target))


def multi_head(source, target, feeds):
    options = optimizer.FusionOptions("bert")
    options.use_multi_head_attention = True
    fused(source, target, feeds, options)


def dynamic(source, target, feeds):
    # On x86 without VNNI, onnxruntime's sums saturate unless the weights have seven bits.
    quantization.quantize_dynamic(
        source, target, reduce_range=True, extra_options={"DefaultTensorType": 1}
    )


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds[:1])

    def get_next(self):
        return next(self.feeds, None)


def static(source, target, feeds, form=quantization.QuantFormat.QOperator):
    uint8 = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, target, Calibration(feeds), form, activation_type=uint8, reduce_range=True
    )


def qdq(source, target, feeds):
    static(source, target, feeds, quantization.QuantFormat.QDQ)


def four_bit(source, target, feeds):
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=16)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def rewritten(path, tools, feeds, folder):
    logging.disable(logging.CRITICAL)
    try:
        for tool in tools:
            source, path = path, folder / f"{path.stem}_{tool.__name__}.onnx"
            tool(source, path, feeds)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(path)


def check_shapes(model, feeds):
    """Every tensor has a formula, and onnxruntime contradicts none."""
    graph = infer(import_model(model))
    types = {value.name: value.type for node in graph.nodes for value in node.outputs}
    names = [name for node in model.graph.node for name in node.output if name]
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    exposed.graph.ClearField("output")
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    run = oracle(exposed)
    for feed in feeds:
        pairs = (zip(x.declared.shape, feed[x.name].shape, strict=True) for x in graph.inputs)
        sizes = {dim: size for pair in pairs for dim, size in pair if isinstance(dim, d.Symbol)}
        assert all(d.evaluate(r.condition, sizes) for r in graph.requirements)
        for name, array in zip(names, run(feed), strict=True):
            assert types[name].shape is not None, name
            stated = tuple(d.substitute(dim, sizes) for dim in types[name].shape)
            assert (stated, types[name].dtype) == (array.shape, array.dtype.name), name


def check_values(model, feeds, tolerance):
    prepared, run = onnx_backend.prepare(model, backend="numpy"), oracle(model)
    for feed in feeds:
        for got, want in zip(prepared.run(feed), run(feed), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            assert np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want)


def check(path, tools, ops, feeds, folder):
    model = rewritten(path, tools, feeds, folder)
    assert set(ops.split()) <= {node.op_type for node in model.graph.node}
    check_shapes(model, feeds)
    # One activation that rounds to the next step moves the result by about this much.
    check_values(model, feeds, 3e-2 if {dynamic, static, qdq} & set(tools) else 1e-4)


def full_feeds(path):
    """onnxruntime's own ops refuse most empty tensors."""
    return [feed for feed in feeds_of(path) if all(x.size for x in feed.values())]


@pytest.mark.filterwarnings("ignore::RuntimeWarning:onnxruntime")
@pytest.mark.parametrize(
    ("name", "tools", "ops"),
    [
        ("bert_legacy", [optimised], "BiasGelu FusedMatMul"),
        ("bert_dynamo", [dynamic, optimised], "DynamicQuantizeMatMul MatMulIntegerToFloat"),
        ("bert_dynamo", [qdq, optimised], "QLinearMatMul QLinearSoftmax QLinearWhere"),
        ("gpt2_legacy", [fused], "FastGelu SkipLayerNormalization"),
        ("gpt2_legacy", [static], "QGemm QLinearAdd QLinearConcat QLinearMul"),
        ("llama_dynamo", [fused, four_bit], "SkipSimplifiedLayerNormalization MatMulNBits"),
        ("llama_dynamo", [optimised], "QuickGelu"),
        ("t5_encoder_legacy", [optimised, dynamic], "SimplifiedLayerNormalization MatMulInteger"),
        ("resnet_legacy", [optimised], "FusedConv"),
        ("resnet_legacy", [dynamic], "ConvInteger"),
        ("resnet_legacy", [qdq, optimised], "QLinearConv QLinearGlobalAveragePool"),
        ("lstm_tagger_legacy", [dynamic], "DynamicQuantizeLSTM"),
        ("unet_dynamo", [static], "QLinearSigmoid"),
    ],
)
def test_corpus(name, tools, ops, tmp_path):
    path = DATA / "models" / f"{name}.onnx"
    check(path, tools, ops, full_feeds(path)[:3], tmp_path)


@pytest.mark.published
@pytest.mark.parametrize(
    ("tools", "ops"),
    [
        ([fused], "Attention EmbedLayerNormalization SkipLayerNormalization"),
        ([multi_head, four_bit], "MultiHeadAttention MatMulNBits"),
        ([fused, dynamic], "QAttention QEmbedLayerNormalization"),
    ],
)
def test_minilm(published, tools, ops, tmp_path):
    feeds = [published_feed("minilm", *sizes) for sizes in [(1, 1), (2, 9)]]
    check(published("minilm"), tools, ops, feeds, tmp_path)
