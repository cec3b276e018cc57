"""An ONNX graph under construction, with random operands and computed sizes to draw from."""

import itertools
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, BOOL = TensorProto.FLOAT, TensorProto.BOOL
INT32, INT64 = TensorProto.INT32, TensorProto.INT64


class Tensor(NamedTuple):
    name: str
    rank: int


class Draft:
    """Tensors are float32. A size is the name of an int64 vector of one element."""

    def __init__(self, rng, tensors, outer=None):
        self.rng, self.tensors, self.nodes = rng, list(tensors), []
        self.counts = list(outer.counts) if outer else []  # sizes that depend on data
        self.names = outer.names if outer else (f"v{i}" for i in itertools.count())

    def several(self, count, op, *operands, **attrs):
        outputs = [next(self.names) for _ in range(count)]
        inputs = [self._operand(x) for x in operands]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attrs))
        return outputs

    def __getattr__(self, op):
        return lambda *operands, **attrs: self.several(1, op, *operands, **attrs)[0]

    def _operand(self, x):
        if isinstance(x, str | Tensor):
            return getattr(x, "name", x)
        if isinstance(x, list) and any(isinstance(part, str) for part in x):
            return self.Concat(*([p] if isinstance(p, int) else p for p in x), axis=0)
        array = np.asarray(x)
        dtype = {"f": np.float32, "i": np.int64, "b": bool}[array.dtype.kind]
        return self.Constant(value=numpy_helper.from_array(array.astype(dtype)))

    def chance(self, share=0.5):
        return self.rng.random() < share

    def axis(self, x):
        return self.rng.randrange(-x.rank, x.rank)

    def dim(self, x=None, axis=None):
        x = x or self.rng.choice(self.tensors)
        return self.Gather(self.Shape(x), [self.axis(x) if axis is None else axis])

    def size(self, low=0, depth=2):
        """A number from `low` up, or the name of a computed size, which may be any."""
        if self.counts and self.chance(0.4):
            return self.rng.choice(self.counts)
        return self.rng.randint(low, 4) if self.chance(0.4) else self.computed(depth)

    def computed(self, depth=2):
        rng = self.rng
        if depth == 0 or self.chance(0.3):
            return self.dim()
        a, number = self.computed(depth - 1), [rng.choice([1, 2, 2, 3, 4, -1, -2])]
        b = number if self.chance() else self.computed(depth - 1)
        match rng.randrange(12):
            case 0:
                return self.Mod(a, number, fmod=rng.randrange(2))
            case 1:
                return self.Div(a, number if self.chance(0.7) else self.Max(b, [1]))
            case 2:
                return self.Mul(a, number)
            case 3:
                return self.Where(self.condition(depth - 1), a, b)
            case 4:
                scale = [rng.choice([0.5, 1.5, 2.0, 3.0, 0.3, 0.25, -2.0])]
                scaled = getattr(self, rng.choice(["Mul", "Div", "Add"]))(
                    self.Cast(a, to=FLOAT), scale
                )
                rounding = rng.choice(["Floor", "Ceil", "Identity", "Round"])
                return self.Cast(getattr(self, rounding)(scaled), to=INT64)
            case 5:
                return getattr(self, rng.choice(["Neg", "Abs"]))(self.Sub(a, b))
            case 7:
                both = self.Cast(
                    [a, b] if isinstance(b, str) else [a, *b], to=rng.choice([FLOAT, INT32])
                )
                whole = getattr(self, rng.choice(["ReduceSum", "ReduceMin", "ReduceMax"]))(both)
                return self.Cast(whole, to=INT64)
            case 6:
                mask = self.Cast(self.Greater(rng.choice(self.tensors), 1.0), to=INT64)
                self.counts.append(
                    self.Min(self.Unsqueeze(self.ReduceSum(mask, keepdims=0), [0]), a)
                )
                return self.counts[-1]
        return getattr(self, rng.choice(["Add", "Add", "Sub", "Sub", "Min", "Max"]))(a, b)

    def scalar(self, size):
        return size if isinstance(size, int) else self.Squeeze(size, [0])

    def condition(self, depth=1):
        compare = getattr(self, self.rng.choice(["Equal", "Less", "GreaterOrEqual"]))
        test = compare(self.computed(depth), [self.size(depth=0)])
        if depth and self.chance(0.2):
            join = getattr(self, self.rng.choice(["And", "Or", "Xor"]))
            return join(self.Not(test), self.condition(0))
        return test

    def on_data(self):
        return self.Greater(self.ReduceSum(self.rng.choice(self.tensors), keepdims=0), 0.0)

    def graph(self, inputs, outputs):
        """`inputs` are the arguments of `make_tensor_value_info`."""
        results = [onnx.ValueInfoProto(name=self.Identity(x)) for x in outputs]
        declared = [helper.make_tensor_value_info(*each) for each in inputs]
        return helper.make_graph(self.nodes, next(self.names), declared, results)
