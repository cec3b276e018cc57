"""Models of one node, whose input dims are all symbolic, checked against an oracle."""

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator
from support import assert_same, oracle

from symshape import onnx_backend
from symshape.formats.onnx.importer import import_model
from symshape.infer import infer
from symshape.ir import dims as d

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def codes(*shape, dtype=np.uint8):
    bounds = np.iinfo(dtype)
    return RANDOM.integers(bounds.min, bounds.max, shape, dtype, endpoint=True)


class Node:
    """`results` is their number, or a string such as "y..y" that leaves some out."""

    def __init__(self, op, *operands, results=1, opset=None, **attrs):
        domain, _, name = op.rpartition(".")
        self.feed = {f"x{i}": np.asarray(x) for i, x in enumerate(operands) if x is not None}
        inputs = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        wanted = "y" * results if isinstance(results, int) else results
        outputs = [f"y{i}" if mark == "y" else "" for i, mark in enumerate(wanted)]
        self.sizes, declared = {}, []
        for key, x in self.feed.items():
            shape = [f"{key}_{axis}" for axis in range(x.ndim)]
            self.sizes.update(zip(map(d.symbol, shape), x.shape, strict=True))
            code = helper.np_dtype_to_tensor_dtype(x.dtype)
            declared.append(helper.make_tensor_value_info(key, code, shape))
        graph = helper.make_graph(
            [helper.make_node(name, inputs, outputs, domain=domain, **attrs)],
            "node",
            declared,
            [onnx.ValueInfoProto(name=key) for key in outputs if key],
        )
        opsets = {
            "": opset or (21 if domain else onnx.defs.onnx_opset_version()),
            "com.microsoft": 1,
        }
        imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
        self.model = helper.make_model(graph, opset_imports=imports, ir_version=10)

    def run(self):
        """The results, which must have the inferred types."""
        results = onnx_backend.run_model(self.model, self.feed, backend="numpy")
        for value, result in zip(infer(import_model(self.model)).outputs, results, strict=True):
            assert value.dtype == ("string" if result.dtype == object else result.dtype.name)
            for dim, size in zip(value.dims, result.shape, strict=True):
                stated = d.substitute(dim, self.sizes)
                assert stated == size or not isinstance(stated, int), value.type
        return results

    def agrees_with_onnxruntime(self, tolerance=1e-4):
        assert_same(self.run(), oracle(self.model)(self.feed), tolerance)

    def is_within_a_step_of_onnxruntime(self):
        (got,), (want,) = self.run(), oracle(self.model)(self.feed)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        steps = np.abs(got.astype(int) - want)
        assert steps.max() <= 1 and steps.mean() < 0.1

    def agrees_with_the_reference(self, tolerance=1e-4):
        with np.errstate(all="ignore"):
            assert_same(self.run(), ReferenceEvaluator(self.model).run(None, self.feed), tolerance)
