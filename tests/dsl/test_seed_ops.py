"""The five seed ops and their gradients, against cases recorded from PaddlePaddle."""

import json
from functools import cache

import numpy as np
import pytest
from support import DATA, assert_same

import symshape as ss

CASES = [json.loads(line) for line in (DATA / "seed_ops.jsonl").read_text().splitlines()]
OPS = sorted({case["op"] for case in CASES})


def tensor(record):
    data = [float(x) if isinstance(x, str) else x for x in record["data"]]
    return np.array(data, record["dtype"]).reshape(record["shape"])


def options_of(case):
    options = dict(case["attrs"])
    if "keepdim" in options:
        options["keepdims"] = options.pop("keepdim")
    if isinstance(options.get("axis"), list):
        options["axis"] = tuple(options["axis"]) or None
    if "data_format" in options:
        options["channels_last"] = options.pop("data_format") == "NHWC"
    return tuple(options.items())


def is_refused(case):
    """Paddle's swiglu takes any shape beside an empty one. Ours goes axis by axis."""
    if case["op"] == "swiglu" and "y" in case["inputs"]:
        x, y = (case["inputs"][name]["shape"] for name in "xy")
        return (
            len(x) != len(y)
            or any(a and b and a != b for a, b in zip(x, y, strict=True))
            or "error" in case
        )
    return "error" in case


@cache
def programs(op, options, inputs):
    graph = ss.Graph()
    values = {name: graph.input(name, shape, dtype) for name, shape, dtype in inputs}
    graph.output(getattr(ss, op)(**values, **dict(options)), "out")
    return ss.compile(graph, "numpy"), cache(lambda wrt: ss.compile(ss.vjp(graph, wrt), "numpy"))


def check(case, shape_of):
    feed = {name: tensor(record) for name, record in case["inputs"].items()}
    inputs = tuple((name, shape_of(name, x), x.dtype.name) for name, x in feed.items())
    if is_refused(case):
        with pytest.raises(ss.Error):
            programs(case["op"], options_of(case), inputs)[0].run(feed)
        return
    forward, backward = programs(case["op"], options_of(case), inputs)
    want = tensor(case["expect"]["out"])
    tolerance = 1e-4 if any(x.dtype == "float32" for x in (*feed.values(), want)) else 1e-9
    assert_same(forward.run(feed), [want], tolerance)
    if gradients := case["expect"]["grads"]:
        got = backward(tuple(gradients)).run(feed | {"out_grad": tensor(case["out_grad"])})
        assert_same(got, list(map(tensor, gradients.values())), tolerance)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("symbolic", [False, True])
def test_recorded_cases(op, symbolic):
    def shape_of(name, x):
        symbols = [ss.dims(f"{name}{axis}")[0] for axis in range(x.ndim)] if symbolic else []
        symbols = symbols[:2] if op == "vecdot" else symbols  # each more doubles the cases to infer
        return (*symbols, *x.shape[len(symbols) :])

    for case in CASES:
        if case["op"] == op and case["attrs"].get("data_format") in (None, "NCHW", "NHWC"):
            try:
                check(case, shape_of)
            except Exception as error:
                error.add_note(f"in the case {case['id']}")
                raise


def test_swiglu_records_no_equality_for_a_size_that_may_be_0():
    n, m = ss.dims("n m")
    graph = ss.trace(lambda x, y: ss.swiglu(x, y), [n, 128], [m, 128])
    assert [x.shape for x in graph.inputs.values()] == [(n, 128), (m, 128)]
    (requirement,) = ss.analyze(graph).requirements
    assert set(str(requirement.condition).split(" or ")) >= {"n == 0", "m == 0"}
    assert ss.analyze(graph, assume=["n >= 1", "m >= 1"]).shape("output0") in {(n, 128), (m, 128)}
