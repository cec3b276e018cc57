"""The seed cases, forward and gradient: their kernels compile, and agree with the numpy back end.

Every case runs with a symbol for each dim, and every twelfth with fixed dims too. CUDA_CASES=all
takes them all in both forms, and has NVRTC optimise.
"""

import os
from functools import cache

import emulation
import nvrtc
import pytest
from dsl.test_seed_ops import CASES, OPS, is_refused, options_of, tensor
from support import assert_same

import symshape as ss

THOROUGH = os.environ.get("CUDA_CASES") == "all"
QUICK = ("swiglu", "sum")


@cache
def graph_of(op, options, inputs, wrt=()):
    if wrt:
        return ss.vjp(graph_of(op, options, inputs), wrt)
    graph = ss.Graph()
    values = {name: graph.input(name, shape, dtype) for name, shape, dtype in inputs}
    graph.output(getattr(ss, op)(**values, **dict(options)), "out")
    return graph


def calls(op):
    """The id of a case, a graph, its feed, and the recorded results, or None if it is refused."""
    cases = [case for case in CASES if case["op"] == op]
    fixed = cases[:: 1 if THOROUGH else 12]
    for case, symbolic in [*((case, True) for case in cases), *((case, False) for case in fixed)]:
        if case["attrs"].get("data_format") not in (None, "NCHW", "NHWC"):
            continue
        feed = {name: tensor(record) for name, record in case["inputs"].items()}
        inputs = tuple(
            (name, symbols(name, x.ndim) if symbolic else x.shape, x.dtype.name)
            for name, x in feed.items()
        )
        try:
            graph = graph_of(op, options_of(case), inputs)
        except ss.Error:
            assert is_refused(case)
            continue
        if is_refused(case):
            yield case["id"], graph, feed, None
            continue
        yield case["id"], graph, feed, [tensor(case["expect"]["out"])]
        if gradients := case["expect"]["grads"]:
            back = graph_of(op, options_of(case), inputs, tuple(gradients))
            seeded = feed | {"out_grad": tensor(case["out_grad"])}
            yield case["id"], back, seeded, list(map(tensor, gradients.values()))


def symbols(name, rank):
    return tuple(ss.dims(f"{name}{axis}")[0] for axis in range(rank))


@pytest.mark.filterwarnings("error::symshape.base.errors.Notice")  # nothing runs on the host
@pytest.mark.parametrize(
    "op", [op if op in QUICK else pytest.param(op, marks=pytest.mark.thorough) for op in OPS]
)
def test_seed_cases(cupy, op):
    listed = list(calls(op))
    graphs = {id(graph): graph for _, graph, _, _ in listed}
    programs = {key: [ss.compile(g, b) for b in ("cuda", "numpy")] for key, g in graphs.items()}
    for name, graph, feed, recorded in listed:
        program, reference = programs[id(graph)]
        try:
            compare(program, reference, feed, recorded)
        except Exception as error:
            error.add_note(f"in the case {name}")
            raise
    source = emulation.merged(program.source for program, _ in programs.values())
    nvrtc.assert_compiles(source, optimise=THOROUGH)


def compare(program, reference, feed, recorded):
    if recorded is None:
        with pytest.raises(ss.Error) as refusal:
            reference.run(feed)
        with pytest.raises(refusal.type) as same:
            program.run(feed)
        assert str(same.value) == str(refusal.value)
        return
    tolerance = 1e-4 if any(x.dtype == "float32" for x in (*feed.values(), *recorded)) else 1e-9
    got = program.run(feed)
    assert_same(got, reference.run(feed), tolerance)
    assert_same(got, recorded, tolerance)
