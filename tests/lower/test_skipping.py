"""One compiled program skips what a zero makes needless, as its profile shows."""

import re

import numpy as np
import pytest
from support import DATA, assert_same, feeds_of, oracle, read_model

import symshape as ss

n, m = ss.dims("n m")


def ones(*shape):
    return np.ones(shape, "float32")


def ran(program, feed):
    """The ops of the kernels that ran, as one text, since a fused kernel has several."""
    return " ".join(kernel.op for kernel in program.profile(feed))


def products(program, feed):
    return len(re.findall("matmul|gemm", ran(program, feed), re.IGNORECASE))


def test_work_that_only_empty_results_need_is_skipped(backend):
    program = ss.jit([n, 4], [m, 4], backend=backend)(lambda q, k: q @ ss.tanh(k @ ones(4, 4)).T)
    assert products(program, {"q": ones(2, 4), "k": ones(3, 4)}) == 2
    assert ran(program, {"q": ones(0, 4), "k": ones(3, 4)}) == ""
    assert program(ones(0, 4), ones(3, 4)).shape == (0, 3)


def test_shared_work_runs_while_any_reader_needs_it(backend):
    @ss.jit([n, 4], [m, 4], [4, 4], backend=backend)
    def program(x, y, w):
        square = w @ w
        return x @ square, y @ square

    for rows, others, count in [(1, 1, 3), (0, 1, 2), (1, 0, 2), (0, 0, 0)]:
        feed = {"x": ones(rows, 4), "y": ones(others, 4), "w": ones(4, 4)}
        assert products(program, feed) == count
        assert_same(program.run(feed), [16 * feed["x"], 16 * feed["y"]])


def test_a_zero_from_data_spares_work_that_does_not_depend_on_it(backend):
    program = ss.jit([n, 4], [4, 4], backend=backend)(lambda x, w: x[x[:, 0] > 0] @ (w @ w))
    assert products(program, {"x": ones(3, 4), "w": ones(4, 4)}) == 2
    assert products(program, {"x": -ones(3, 4), "w": ones(4, 4)}) == 0


def test_a_sum_over_nothing_still_gives_its_zeros(backend):
    program = ss.jit([n, m], backend=backend)(lambda x: ss.sum(ss.exp(x @ x.T @ x), axis=1))
    assert products(program, {"x": ones(2, 0)}) == 0
    assert_same([program(ones(2, 0))], [0 * ones(2)])


def model(name, backend):
    path = DATA / "models" / f"{name}.onnx"
    return ss.compile(ss.load(path), backend), feeds_of(path), oracle(read_model(path))


def test_an_empty_batch_runs_no_product(backend):
    program, (feed, *_), _truth = model("bert_dynamo", backend)
    assert products(program, feed) > 10
    assert products(program, {name: x[:0] for name, x in feed.items()}) == 0


@pytest.mark.parametrize("name", ["moe_dynamo", "moe_legacy"])
def test_an_expert_without_tokens_does_no_work(name, backend):
    program, (feed, *_), truth = model(name, backend)
    ((key, x),) = feed.items()
    many = {key: np.random.default_rng(0).standard_normal((4, 16, x.shape[-1]), "float32")}
    one = {key: many[key][:1, :1]}
    # One token goes to two of the five experts. Each has two products, and the router one.
    assert (products(program, many), products(program, one)) == (1 + 5 * 2, 1 + 2 * 2)
    assert_same(program.run(one), truth(one), 1e-4)


def test_a_detector_that_keeps_no_box_skips_what_follows(backend):
    program, (feed, *_), truth = model("detect_legacy", backend)
    nothing = feed | {"logits": feed["logits"] - 100}
    assert_same(program.run(nothing), truth(nothing))
    for op in ("NonMaxSuppression", "TopK"):
        assert op in ran(program, feed) and op not in ran(program, nothing)
