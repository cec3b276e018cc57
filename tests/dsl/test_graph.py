"""Building graphs: the contract, errors at the line that makes them, and the decorator."""

import inspect
import pickle
import re

import numpy as np
import pytest
import sympy
from onnx import load
from support import ROOT, assert_same, oracle

import symshape as ss

batch, n = ss.dims("batch n")


def test_the_contract(backend):
    g = ss.Graph()
    x = g.input("x", [batch, n, 128], "float32")
    y = ss.logsumexp(ss.swiglu(x), axis=1)
    assert y.shape == (batch, 64) and y.dtype == "float32"
    g.output(y, "y")
    f = ss.compile(g, backend=backend, threads=None)
    assert_same(
        f.run({"x": np.ones((2, 0, 128), "float32")}), [np.full((2, 64), -np.inf, "float32")]
    )
    assert f(np.ones((0, 3, 128), "float32")).shape == (0, 64) and f.source


def test_dims_are_a_tuple_of_sympy_symbols():
    assert ss.dims("n") == (n,) and ss.dims("batch, n") == (batch, n)
    assert isinstance(n, sympy.Symbol) and n.is_nonnegative and not n.is_positive


def test_shapes_compare_with_formulas_as_users_write_them():
    x = ss.Graph().input("x", [batch, n])
    assert x[::2].shape == ((batch + 1) // 2, n)
    with pytest.warns(ss.Notice):  # they are equal at a batch of 0 or 1
        assert x[::2].shape != x.shape
    assert ss.pad(x, 1).reshape(-1).shape == ((batch + 2) * (n + 2),)
    assert x[:, :512].shape == (batch, sympy.Min(n, 512))
    assert x.shape != [batch, n] and x.shape != ("batch", "n")
    assert ss.swiglu(x).shape == (batch, n // 2)


def test_a_shape_error_names_its_line_and_both_sizes():
    g = ss.Graph()
    x, y = g.input("x", [n, 3]), g.input("y", [4, n])
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(ss.ShapeError, match=rf"matmul at test_graph.py:{line}.* 3 .*'x'.* 4 .*'y'"):
        x @ y


def test_a_size_that_fails_in_a_run_names_that_line_too(backend):
    line = inspect.currentframe().f_lineno + 1
    program = ss.jit([2, n], [batch], backend=backend)(lambda x, y: x @ y)
    with pytest.raises(
        ss.ShapeError, match=rf"matmul at test_graph.py:{line}.*batch = 4 and n = 3"
    ):
        program(np.ones((2, 3), "float32"), np.ones(4, "float32"))


def test_a_refused_call_leaves_nothing_behind():
    g = ss.Graph()
    x, y = g.input("x", [n, 3]), g.input("y", [5, 4])
    before = str(g)
    with pytest.raises(ss.ShapeError):
        ss.tensordot(x, y)  # requires n == 5 before it meets 3 and 4
    assert str(g) == before and x.shape == (n, 3)


def test_what_a_graph_requires_simplifies_its_shapes():
    g = ss.Graph()
    x = g.input("x", [n])
    assert (x + ss.asarray(np.ones(512, "float32"))[:n]).shape == (n,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x: ss.dims(""), "needs names"),
        (lambda g, x: ss.dims("a-b"), "cannot name a size"),
        (lambda g, x: g.input("x", [1]), "already an input"),
        (lambda g, x: g.input("y", [-1]), "negative size"),
        (lambda g, x: g.input("y", None), "a size for each axis"),
        (lambda g, x: g.input("y", ["n m"]), "'n m'"),
        (lambda g, x: g.input("y", [1.5]), "1.5"),
        (lambda g, x: g.input("y", [n / 2]), "divide with //"),
        (lambda g, x: g.input("y", [1], "complex64"), "dtype"),
        (lambda g, x: g.input("y", [1], "flaot32"), "flaot32"),
        (lambda g, x: g.input("y", [x[x > 0].size]), "depends on data"),
        (lambda g, x: g.output("x"), "operand must be"),
        (lambda g, x: x + ss.Graph().input("x", [1]), "different graphs"),
        (lambda g, x: x + None, "operand must be"),
        (lambda g, x: x + [[1], [1, 2]], "cannot be an operand"),  # noqa: RUF005
        (lambda g, x: x.astype("uint8") + 300, "300"),
        (lambda g, x: x & x, "not defined for float32"),
        (lambda g, x: bool(x > 0), "where"),
        (lambda g, x: np.asarray(x), "no elements until"),
        (lambda g, x: list(x), "must be an integer"),
        (lambda g, x: x.__setitem__(0, 1), "in place"),
        (lambda g, x: x[0, 0, 0], "3 indices for rank 2"),
        (lambda g, x: x[:, 3], "in range"),
        (lambda g, x: x[0.5], "must be integers"),
        (lambda g, x: x[::0], "step"),
        (lambda g, x: x[..., ...], "one ellipsis"),
        (lambda g, x: ss.sum(x, axis=2), "axis 2 is out of range"),
        (lambda g, x: ss.sum(x, axis=(0, -2)), "twice"),
        (lambda g, x: ss.swiglu(x), "even"),
        (lambda g, x: ss.reshape(x, (-1, -1)), "only one"),
        (lambda g, x: ss.concat([]), "at least one"),
        (lambda g, x: ss.einsum("ab,b->z", x, x[0]), "einsum"),
        (lambda g, x: ss.gelu(x, approximate="fast"), "fast"),
        (lambda g, x: ss.group_norm(x, 0), "group_norm"),
        (lambda g, x: (g.output(ss.zeros(batch)), ss.compile(g)), "batch, which no input has"),
    ],
)
def test_misuse_is_an_error_that_says_why(call, message):
    g = ss.Graph()
    with pytest.raises(ss.Error, match=re.escape(message)):
        call(g, g.input("x", [n, 3]))


def test_an_array_is_copied_when_it_is_used():
    weight = np.ones(2, "float32")
    graph = ss.trace(lambda x: x * weight, [2])
    weight[:] = 5
    assert ss.compile(graph, "numpy")(np.ones(2, "float32")).tolist() == [1, 1]


def test_a_loaded_graph_takes_more_outputs():
    graph = ss.load(ROOT / "tests/data/tricky/concat_empty.onnxtxt")
    last = list(graph.outputs.values())[-1]
    graph.output(ss.sum(last), "total")
    feed = ss.analyze(graph).example_inputs()
    *_, last, total = ss.compile(graph, "numpy").run(feed)
    np.testing.assert_allclose(total, last.sum(), rtol=1e-5)


def test_images_against_onnxruntime(tmp_path):
    random = np.random.default_rng(0)
    weight, bias = random.standard_normal((4, 1, 3, 2), "float32"), np.arange(4)

    def network(x):
        y = ss.conv(x, weight, bias, stride=(2, 1), padding=1, dilation=2, groups=2)
        return y, ss.max_pool(y, 2), ss.avg_pool(y, (3, 2), stride=1, padding=(1, 0))

    graph, x = ss.trace(network, [batch, 2, n, 8]), random.standard_normal((2, 2, 9, 8), "float32")
    ss.save(graph, tmp_path / "network.onnx")
    got = ss.compile(graph, "numpy").run({"x": x})
    assert [y.shape for y in got] == [(2, 4, 4, 8), (2, 4, 2, 4), (2, 4, 4, 7)]
    assert_same(got, oracle(load(tmp_path / "network.onnx"))({"x": x}))


def test_the_decorator_traces_once(backend):
    calls = []

    @ss.jit([n, 2], [], dtype=["float32", "int64"], backend=backend)
    def scaled(x, factor):
        """Scale and count."""
        calls.append(x)
        return x * factor, x.shape[0]

    for rows in (0, 1, 5):
        x = np.ones((rows, 2), "float32")
        assert_same(scaled(x, factor=np.int64(3)), [x * np.int64(3), np.int64(rows)])
    assert (len(calls), scaled.__name__, scaled.__doc__) == (1, "scaled", "Scale and count.")
    assert pickle.loads(pickle.dumps(scaled))(x, np.int64(2))[1] == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ss.jit([n])(lambda x, y: x), "do not fit"),
        (lambda: ss.jit([n])(lambda x: None), "returns nothing"),
        (lambda: ss.jit([n], dtype=[float, int])(lambda x: x), "2 dtypes"),
    ],
)
def test_misuse_of_the_decorator(call, message):
    with pytest.raises(ss.Error, match=message):
        call()
