"""Random chains of ops that change shapes. Each step gives its result's name and rank."""

import math
import random

import numpy as np
from onnx import helper
from random_operands import BOOL, FLOAT, INT32, INT64, Draft, Tensor

END = 2**63 - 1


def slice_(g, x):
    start, end = (g.rng.choice([END, -END, 0]) if g.chance(0.3) else g.size(-4) for _ in "se")
    step = g.rng.choice([1, 1, 1, 2, 3, -1, -2])
    # Backwards, onnxruntime takes the largest end for the smallest.
    end = -END if step < 0 and end == END else end
    return g.Slice(x, [start], [end], [g.axis(x)], [step]), x.rank


def pad(g, x):
    mode = g.rng.choice(["constant"] * 4 + ["edge"])
    return g.Pad(x, [g.size(-1), g.size(-1, 1)], "", [g.axis(x)], mode=mode), x.rank


def peer(g, x):
    return g.rng.choice([y for y in g.tensors if y.rank == x.rank])


def concat(g, x):
    return g.Concat(x, peer(g, x), axis=g.axis(x)), x.rank


def broadcast(g, x):
    y = g.rng.choice(g.tensors)
    return g.Add(x, y), max(x.rank, y.rank)


def tile(g, x):
    counts = [1] * x.rank
    counts[g.axis(x)] = g.Min([g.size()], [3])
    return g.Tile(x, counts), x.rank


def expand(g, x):
    rank = g.rng.randint(1, min(x.rank + 1, 4))
    return g.Expand(x, [g.size(1, 1) if g.chance(0.4) else 1 for _ in range(rank)]), max(
        rank, x.rank
    )


def reshape(g, x):
    target = [g.dim(x, axis) for axis in range(x.rank)]
    at = g.rng.randrange(x.rank)
    match g.rng.randrange(5):
        case 0 if at:
            target[at - 1 : at + 1] = [g.Mul(*target[at - 1 : at + 1])]
        case 1 if x.rank < 4:
            part = g.rng.choice([1, 2, 2, 3])
            target[at : at + 1] = [g.Div(target[at], [part]), part]
        case 2:
            g.rng.shuffle(target)
        case 3:
            target[at:] = [g.size(), -1] if at < 3 else [-1]
        case _:
            target[at] = 0
    if not any(size == -1 for size in target) and g.chance():
        target[g.rng.randrange(len(target))] = -1
    return g.Reshape(x, target, allowzero=int(g.chance(0.3))), len(target)


def rearrange(g, x):
    match g.rng.randrange(4):
        case 0:
            return g.Flatten(x, axis=g.axis(x)), 2
        case 1 if x.rank < 4:
            return g.Unsqueeze(x, [g.axis(x)]), x.rank + 1
        case 2 if x.rank > 1:
            return g.Squeeze(x, [g.axis(x)]), x.rank - 1
    return g.Transpose(x, perm=g.rng.sample(range(x.rank), x.rank)), x.rank


def split(g, x):
    axis = g.axis(x)
    if g.chance():
        count = g.rng.randint(2, 3)
        return g.rng.choice(g.several(count, "Split", x, axis=axis, num_outputs=count)), x.rank
    first = g.size()
    sizes = [first, g.Sub(g.dim(x, axis), [first])]
    return g.rng.choice(g.several(2, "Split", x, sizes, axis=axis)), x.rank


def reduce(g, x):
    keep = int(x.rank == 1 or g.chance())
    if g.chance(0.3):
        return g.Cast(g.ArgMax(x, axis=g.axis(x), keepdims=keep), to=FLOAT), x.rank - 1 + keep
    return g.ReduceSum(x, [g.axis(x)], keepdims=keep), x.rank - 1 + keep


def positions(g):
    start = 0 if g.chance() else g.size(-2, 1)
    found = g.Range(g.scalar(start), g.scalar(g.size(-2)), g.rng.choice([1, 1, 1, 2, -1]))
    match g.rng.randrange(10):
        case 0:
            return getattr(g, g.rng.choice(["Add", "Sub", "Mul", "Min", "Max", "Div"]))(
                found, [g.rng.choice([1, 2, -2])]
            )
        case 1:
            return g.Sub([g.size()], found)
        case 2:
            return slice_(g, Tensor(found, 1))[0]
        case 3:
            ones = g.Expand([1], g.Shape(found))
            return g.CumSum(ones, 0, exclusive=g.rng.randrange(2), reverse=g.rng.randrange(2))
        case 4:
            return g.Concat(found, [g.size()], axis=0)
        case 5:
            return g.Cast(g.Cast(g.Clip(g.Neg(found), -3, g.scalar(g.size())), to=INT32), to=INT64)
        case 6:
            other = g.Range(0, g.scalar(g.dim()), 1)
            return g.Reshape(g.Sub(g.Unsqueeze(found, [1]), other), [-1])
    return found


def gather(g, x):
    return g.Gather(x, positions(g), axis=g.axis(x)), x.rank


def create(g, x):
    if g.chance():
        return g.Cast(positions(g), to=FLOAT), 1
    return g.ConstantOfShape([g.size(), g.size(depth=1)]), 2


def select(g, x):
    axis, mask = g.axis(x), g.Greater(x, 0.0)
    match g.rng.randrange(5):
        case 0:
            return g.Cast(g.NonZero(mask), to=FLOAT), 2
        case 1:
            return g.GatherND(x, g.Transpose(g.NonZero(g.Expand(mask, [g.size(1, 0)])))), 1
        case 2:
            flat = g.Reshape(g.Greater(g.rng.choice(g.tensors), 0.0), [-1])
            return g.Compress(x, flat, axis=axis), x.rank
        case 3:
            return g.Unique(g.Round(x)), 1
    return g.several(2, "TopK", x, [g.size()], axis=axis)[0], x.rank


def matmul(g, x):
    if x.rank == 1:
        return g.Einsum(x, peer(g, x), equation="i,j->ij"), 2
    turned = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return g.MatMul(x, g.Transpose(peer(g, x), perm=turned)), x.rank


def window(g, x):
    rng = g.rng
    flat = g.ReduceSum(x, list(range(1, x.rank - 1)), keepdims=0) if x.rank > 2 else x
    rows = g.Unsqueeze(flat, [0, 1] if x.rank == 1 else [1])
    kernel = rng.randint(1, 4)
    attrs = {"kernel_shape": [kernel], "strides": [rng.randint(1, 3)]}
    op = rng.choice(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    if op != "ConvTranspose" and g.chance(0.2):
        attrs["auto_pad"] = rng.choice(["SAME_UPPER", "VALID"])
    else:
        attrs |= {"pads": [rng.randrange(kernel) for _ in "ab"], "dilations": [rng.randint(1, 2)]}
        attrs |= {"ceil_mode": rng.randrange(2)} if "Pool" in op else {}
    weights = [] if "Pool" in op else [np.ones((1, 1, kernel))]
    return g.Squeeze(getattr(g, op)(rows, *weights, **attrs), [1]), 2


def resize(g, x):
    axis = g.axis(x) % x.rank
    if g.chance():
        sizes = [g.size(1) if i == axis else g.dim(x, i) for i in range(x.rank)]
        return g.Resize(x, "", "", sizes), x.rank
    scale = g.rng.choice([2.0, 2.0, 0.5, 1.5, 0.7, 2.1, 1 / 3])
    return g.Resize(x, "", [scale if i == axis else 1.0 for i in range(x.rank)]), x.rank


def sequence(g, x):
    axis = g.axis(x)
    items = g.SplitToSequence(x, g.rng.randint(1, 3), axis=axis)
    if g.chance():
        items = g.SequenceInsert(items, x) if g.chance() else g.SequenceErase(items)
    if g.chance():
        return g.SequenceAt(items, g.rng.randint(-1, 1)), x.rank
    return g.ConcatFromSequence(items, axis=axis), x.rank


def changed(g, x):
    """`x` after a few steps that keep its rank, and that onnxruntime checks as the spec does."""
    for _ in range(g.rng.randint(0, 2)):
        x = Tensor(*g.rng.choice([slice_, grown, grown, shrunk])(g, x))
        g.tensors.append(x)
    return x


def grown(g, x):
    axis = g.axis(x)
    part = g.ReduceSum(x, [axis]) if g.chance(0.8) else x
    return g.Concat(x, part, axis=axis), x.rank


def shrunk(g, x):
    return g.Slice(x, [1], [END], [g.axis(x)]), x.rank


def if_(g, x):
    test = g.condition() if g.chance(0.7) else g.on_data()
    branches = {key: Draft(g.rng, g.tensors, g) for key in ("then_branch", "else_branch")}
    return g.If(test, **{k: b.graph([], [changed(b, x)]) for k, b in branches.items()}), x.rank


def loop(g, x):
    trip, going, carried = (next(g.names) for _ in range(3))
    body = Draft(g.rng, [*g.tensors, Tensor(carried, x.rank)], g)
    result = changed(body, body.tensors[-1])
    goes_on = g.rng.choice(
        [
            lambda: going,
            lambda: going,
            body.on_data,
            lambda: body.Less(trip, body.scalar(body.size(depth=0))),
            lambda: body.scalar(body.condition()),
        ]
    )()
    inputs = [(trip, INT64, []), (going, BOOL, []), (carried, FLOAT, None)]
    graph = body.graph(inputs, [goes_on, result, body.ReduceSum(result, keepdims=0)])
    starts = True if g.chance(0.7) else g.scalar(g.condition(0))
    last, sums = g.several(2, "Loop", g.scalar(g.Min([g.size()], [4])), starts, x, body=graph)
    return (last, x.rank) if g.chance(0.8) else (sums, 1)


STEPS = [
    *(slice_, slice_, pad, concat, broadcast, tile, expand, reshape, reshape, rearrange, split),
    *(reduce, gather, create, select, matmul, window, window, resize, sequence, if_, loop),
]


def random_model(seed):
    """A model, and a function that draws a feed for it."""
    rng = random.Random(seed)
    shapes = {
        name: [rng.choice(["a", "a", "b", "b", "c", 1, 2, 6]) for _ in range(rng.randint(1, 3))]
        for name in "xy"
    }
    g = Draft(rng, [Tensor(name, len(shape)) for name, shape in shapes.items()])
    for _ in range(rng.randint(1, 6)):
        x = g.tensors[-1] if g.chance(0.8) else rng.choice(g.tensors)
        g.tensors.append(Tensor(*rng.choice(STEPS)(g, x)))
    graph = g.graph([(name, FLOAT, shape) for name, shape in shapes.items()], g.tensors[-1:])

    def feed():
        sizes = {name: rng.choice([0, 1, 1, 2, 2, 3, 4, 5, 6, 7, 12]) for name in "abc"}
        arrays = {}
        for name, shape in shapes.items():
            dims = [sizes.get(dim, dim) for dim in shape]
            values = [rng.gauss(0, 1) for _ in range(math.prod(dims))]
            arrays[name] = np.array(values, np.float32).reshape(dims)
        return arrays

    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10
    ), feed
