"""Compare `check` with onnxruntime over a grid of sizes, and list every difference.

python benchmarks/check_sweep.py [MODEL.onnx ...]
"""

import itertools
import multiprocessing
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnxruntime

import symshape as ss
from symshape.symbolic import dims as d

CORPUS = Path(__file__).parent.parent / "tests" / "data" / "models"
BATCHES = (0, 1, 2)
SIZES = (0, 1, 2, 3, 4, 5, 6, 33, 66, 67, 68)


def grid(analysis, batches=BATCHES, sizes=SIZES):
    names = list(analysis.summary.dims)
    for point in itertools.product(*(batches if "batch" in name else sizes for name in names)):
        yield dict(zip(names, point, strict=True))


def feed(analysis, sizes):
    """Indices and masks of 1, which every table has room for, and random floats."""
    values = {d.symbol(name): size for name, size in sizes.items()}
    random, arrays = np.random.default_rng(0), {}
    for item in analysis.summary.inputs:
        shape = [d.evaluate(dim, values) for dim in item.shape]
        array = random.normal(size=shape) if "float" in item.dtype else np.ones(shape)
        arrays[item.name] = array.astype(item.dtype)
    return arrays


def _serve(path, pipe):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    while True:
        arrays = pipe.recv()
        try:
            session.run(None, arrays)
            pipe.send(None)
        except Exception as error:
            node = re.search(r"running (\w+) node. Name:'(.*?)'", str(error))
            pipe.send(f"{node[1]} {node[2]!r} refuses" if node else str(error))


class Oracle:
    """onnxruntime in a process of its own, which some empty inputs abort."""

    def __init__(self, path):
        self.path, self.process = path, None

    def failure(self, arrays):
        if self.process is None:
            self.pipe, other = multiprocessing.Pipe()
            self.process = multiprocessing.Process(target=_serve, args=(self.path, other))
            self.process.start()
            other.close()
        self.pipe.send(arrays)
        try:
            return self.pipe.recv()
        except EOFError:
            self.close()
            return "it crashes"

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.process = None


def sweep(path):
    """The number of points, and the points of each kind of difference."""
    analysis, oracle, differences = ss.analyze(path), Oracle(path), defaultdict(list)
    points = list(grid(analysis))
    for sizes in points:
        verdict, failure = analysis.check(sizes), oracle.failure(feed(analysis, sizes))
        if verdict.valid and failure:
            differences[f"valid, but in onnxruntime {failure}"].append(sizes)
        elif not verdict.valid and not failure:
            differences[f"onnxruntime runs, but {verdict.objection.message}"].append(sizes)
    oracle.close()
    return len(points), differences


if __name__ == "__main__":
    total = different = 0
    for path in map(Path, sys.argv[1:] or sorted(CORPUS.glob("*.onnx"))):
        count, differences = sweep(path)
        wrong = sum(map(len, differences.values()))
        total, different = total + count, different + wrong
        print(f"{path.stem}: {count - wrong} of {count} agree", flush=True)
        for kind, points in differences.items():
            shared = {name: n for name, n in points[0].items() if all(p[name] == n for p in points)}
            print(f"  {len(points)}, all with {shared}, such as {points[0]}: {kind}")
    print(f"{total - different} of {total} agree")
