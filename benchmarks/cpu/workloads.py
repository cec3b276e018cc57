"""What is timed: each piece of work as symshape, onnxruntime and torch users would write it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import networks
import numpy as np
import published

CORPUS = Path(__file__).parents[2] / "tests" / "data" / "models"
GROUPS = 32


@dataclass(frozen=True)
class Workload:
    group: str
    sizes: list[tuple[int, ...]]
    feed: Callable  # sizes -> arrays by name
    graph: Callable  # () -> a symshape graph
    model: Callable | None  # () -> an ONNX file's path or bytes
    torch: Callable | None = None  # () -> a function of tensors


@dataclass(frozen=True)
class SeedOp:
    """`shapes` gives each input's dims, and `symbols` the order of the numbers in `sizes`."""

    symbols: str
    sizes: list[tuple[int, ...]]
    shapes: dict[str, str]
    result: str
    ours: Callable
    theirs: Callable
    onnx: str

    def dims(self, text, values):
        named = dict(zip(self.symbols.split(), values, strict=True))
        return [named[word] if word in named else int(word) for word in text.split()]

    def feed(self, *sizes, backward=False):
        rng = np.random.default_rng(0)
        shapes = self.shapes | ({"out_grad": self.result} if backward else {})
        return {
            name: rng.random(self.dims(shape, sizes), np.float32) * 2.2 - 1.1
            for name, shape in shapes.items()
        }

    def graph(self, backward=False):
        import symshape as ss

        graph, symbols = ss.Graph(), ss.dims(self.symbols)
        inputs = (graph.input(n, self.dims(s, symbols), "float32") for n, s in self.shapes.items())
        graph.output(self.ours(ss, *inputs), "out")
        return ss.vjp(graph, wrt=list(self.shapes)) if backward else graph

    def model(self):
        import onnx

        def declared(name, shape):
            return f"float[{','.join(shape.split())}] {name}"

        inputs = ", ".join(map(declared, self.shapes, self.shapes.values()))
        head = f"g ({inputs}) => ({declared('out', self.result)})"
        text = f'<ir_version: 9, opset_import: ["": 18]> {head} {{ {self.onnx} }}'
        return onnx.parser.parse_model(text).SerializeToString()

    def torch(self, backward=False):
        import torch

        forward = partial(self.theirs, torch, torch.nn.functional)

        def gradients(*tensors):
            with torch.enable_grad():
                inputs = [x.detach().requires_grad_() for x in tensors[:-1]]
                found = torch.autograd.grad(forward(*inputs), inputs, tensors[-1])
            return [x.contiguous() for x in found]  # a sum's gradient would be only a view

        return gradients if backward else lambda *tensors: [forward(*tensors)]


def _vector(name, value, count=1, kind="int64"):
    return f"{name} = Constant<value = {kind}[{count}] {{{', '.join([str(value)] * count)}}}>()"


_MATRICES = [(1024, 1024), (1023, 4097), (8191, 1000)]


def _sum(axis):
    return SeedOp(
        "m n",
        _MATRICES,
        {"x": "m n"},
        "nm"[axis],
        lambda ss, x: ss.sum(x, axis=axis),
        lambda torch, F, x: x.sum(axis),
        f"{_vector('axes', axis)} out = ReduceSum<keepdims = 0>(x, axes)",
    )


SEED_OPS = {
    "swiglu": SeedOp(
        "m n",
        _MATRICES,
        {"x": "m n", "y": "m n"},
        "m n",
        lambda ss, x, y: ss.swiglu(x, y),
        lambda torch, F, x, y: F.silu(x) * y,
        "s = Sigmoid(x) gate = Mul(x, s) out = Mul(gate, y)",
    ),
    "sum, axis 0": _sum(0),
    "sum, axis 1": _sum(1),
    "vecdot": SeedOp(
        "m n",
        _MATRICES,
        {"x": "m n", "y": "m n"},
        "m",
        lambda ss, x, y: ss.vecdot(x, y),
        lambda torch, F, x, y: torch.linalg.vecdot(x, y),
        f"{_vector('axes', 1)} p = Mul(x, y) out = ReduceSum<keepdims = 0>(p, axes)",
    ),
    "logsumexp": SeedOp(
        "m n",
        _MATRICES,
        {"x": "m n"},
        "m",
        lambda ss, x: ss.logsumexp(x, axis=1),
        lambda torch, F, x: torch.logsumexp(x, 1),
        f"{_vector('axes', 1)} out = ReduceLogSumExp<keepdims = 0>(x, axes)",
    ),
    "group_norm + SiLU": SeedOp(
        "b h w",
        [(2, 64, 64), (8, 63, 65), (5, 111, 112)],
        {"x": "b 128 h w", "scale": "128", "bias": "128"},
        "b 128 h w",
        lambda ss, x, scale, bias: ss.silu(ss.group_norm(x, GROUPS, scale, bias)),
        lambda torch, F, x, scale, bias: F.silu(F.group_norm(x, GROUPS, scale, bias)),
        # As torch exports it.
        f"""{_vector("ones", 1, GROUPS, "float")} {_vector("zeros", 0, GROUPS, "float")}
        by_group = Constant<value_ints = [0, {GROUPS}, -1]>() axes = Constant<value_ints = [1, 2]>()
        grouped = Reshape(x, by_group) normal = InstanceNormalization(grouped, ones, zeros)
        shape = Shape(x) back = Reshape(normal, shape)
        s = Unsqueeze(scale, axes) t = Unsqueeze(bias, axes) scaled = Mul(back, s)
        y = Add(scaled, t) gate = Sigmoid(y) out = Mul(y, gate)""",
    ),
    "grid_sample": SeedOp(
        "b h w",
        [(8, 64, 64), (4, 181, 181), (5, 223, 224)],
        {"x": "b 32 h w", "grid": "b h w 2"},
        "b 32 h w",
        lambda ss, x, grid: ss.grid_sample(x, grid),
        lambda torch, F, x, grid: F.grid_sample(x, grid, align_corners=True),
        "out = GridSample<align_corners = 1>(x, grid)",
    ),
}


def _load(path):
    import symshape as ss

    return ss.load(path())


def _from_file(group, path, sizes, feed, torch=None):
    return Workload(group, sizes, feed, partial(_load, path), path, torch)


def _decoder(name, heads, width):
    def feed(past):
        rng = np.random.default_rng(0)
        names = (f"past_{kind}_{layer}" for layer in (0, 1) for kind in ("key", "value"))
        return {
            "input_ids": np.array([[3]], np.int64),
            "attention_mask": np.ones((1, past + 1), np.int64),
            **{name: rng.random((1, heads, past, width), np.float32) for name in names},
        }

    return _from_file("decode", lambda: CORPUS / f"{name}_dynamo.onnx", [(1,), (17,), (63,)], feed)


def _published(name, sizes, torch=None):
    path, feed = partial(published.fetch, name), partial(published.feed, name)
    return _from_file("models", path, sizes, feed, torch)


def _images(batch, side):
    return {"x": np.random.default_rng(0).random((batch, 3, side, side), np.float32)}


def _matmul_graph():
    import symshape as ss

    return ss.trace(lambda x: x @ networks.MATRIX, (*ss.dims("rows"), 384))


WORKLOADS = {
    **{
        n: Workload("seed", op.sizes, op.feed, op.graph, op.model, op.torch)
        for n, op in SEED_OPS.items()
    },
    **{
        f"{name} gradient": Workload(
            "gradient",
            op.sizes[:2],
            partial(op.feed, backward=True),
            partial(op.graph, backward=True),
            None,
            partial(op.torch, backward=True),
        )
        for name, op in SEED_OPS.items()
    },
    "matmul": Workload(
        "matmul",
        [(16, 384, 1536), (128, 384, 1536), (1024, 384, 1536)],
        lambda rows, *_: {"x": np.random.default_rng(0).random((rows, 384), np.float32)},
        _matmul_graph,
        partial(networks.exported, _matmul_graph),
        networks.torch_matmul,
    ),
    "MiniLM": _published(
        "minilm", [(1, 16), (1, 128), (3, 77), (8, 128), (0, 128)], networks.torch_minilm
    ),
    "llama step": _decoder("llama", 2, 14),
    "gpt2 step": _decoder("gpt2", 4, 7),
    "ResNet-18": Workload(
        "models",
        [(1, 224), (3, 161)],
        _images,
        networks.resnet_graph,
        partial(networks.exported, networks.resnet_graph),
        networks.torch_resnet,
    ),
    "Piper": _published("piper", [(1, 31), (1, 100)]),
}
