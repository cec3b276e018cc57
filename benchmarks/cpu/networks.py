"""The networks that are not read from a file, and torch's copy of MiniLM."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import published

MATRIX = np.random.default_rng(1).standard_normal((384, 1536), np.float32) / 20


def exported(build):
    import symshape as ss

    with tempfile.TemporaryDirectory() as folder:
        ss.save(build(), path := Path(folder, "model.onnx"))
        return path.read_bytes()


def resnet18(ops, x):
    """With random weights, and batch norm folded into them as exporters do."""

    def conv(x, name, inputs, outputs, side, stride):
        weight = ops.weight(name, (outputs, inputs, side, side), (inputs * side * side) ** -0.5)
        bias = ops.weight(name + 1, (outputs,), 0.1)
        return ops.conv(x, weight, bias, stride=stride, padding=side // 2)

    x, width = ops.max_pool(ops.relu(conv(x, 0, 3, 64, 7, 2)), 3, 2, 1), 64
    for block, wider in enumerate([64, 64, 128, 128, 256, 256, 512, 512], start=1):
        name, stride = 10 * block, wider // width
        y = conv(ops.relu(conv(x, name, width, wider, 3, stride)), name + 2, wider, wider, 3, 1)
        x = ops.relu(y + (x if stride == 1 else conv(x, name + 4, width, wider, 1, stride)))
        width = wider
    return ops.mean(x, axis=(2, 3)) @ ops.weight(100, (512, 1000), 0.04)


def _weight(seed, shape, scale):
    return np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(scale)


def resnet_graph():
    import symshape as ss

    names = {name: getattr(ss, name) for name in ("conv", "max_pool", "relu", "mean")}
    ops, (batch, height, width) = SimpleNamespace(weight=_weight, **names), ss.dims("n h w")
    return ss.trace(lambda x: resnet18(ops, x), (batch, 3, height, width))


def torch_resnet():
    import torch
    import torch.nn.functional as F

    weights = {}

    def make(seed, shape, scale):
        weights[seed] = torch.from_numpy(_weight(seed, shape, scale))
        return weights[seed]

    names = {"conv": F.conv2d, "max_pool": F.max_pool2d, "relu": F.relu, "mean": torch.mean}
    resnet18(SimpleNamespace(weight=make, **names), torch.zeros(1, 3, 32, 32))
    ops = SimpleNamespace(weight=lambda seed, *_: weights[seed], **names)
    return lambda x: [resnet18(ops, x)]


def torch_matmul():
    import torch

    matrix = torch.from_numpy(MATRIX)
    return lambda x: [x @ matrix]


def torch_minilm():
    import onnx
    import torch
    import torch.nn.functional as F

    graph = onnx.load(published.fetch("minilm")).graph
    weights = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            layer = node.name.strip("/").removesuffix("/MatMul").replace("/", ".")
            weights[f"{layer}.weight"] = weights.pop(node.input[1]).T.contiguous()

    def linear(x, name):
        return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x, name):
        scale, bias = (weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return F.layer_norm(x, (384,), scale, bias, 1e-12)

    def run(ids, mask, types):
        words, places, kinds = (
            weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        x = norm(words[ids] + kinds[types] + places[: ids.shape[1]], "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(6)):
            heads = [
                linear(x, f"{layer}.attention.self.{part}").unflatten(2, (12, 32)).transpose(1, 2)
                for part in ("query", "key", "value")
            ]
            y = F.scaled_dot_product_attention(*heads, mask[:, None, None] > 0)
            y = linear(y.transpose(1, 2).flatten(2), f"{layer}.attention.output.dense")
            x = norm(x + y, f"{layer}.attention.output")
            y = linear(F.gelu(linear(x, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
            x = norm(x + y, f"{layer}.output")
        return [x]

    return run
