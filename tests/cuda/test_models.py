"""Whole models, and graphs that mix everything, against the numpy back end."""

import emulation
import nvrtc
import pytest
from lower.test_native_empty import side_by_side, valid_runs
from random_graphs import agrees_with_numpy
from random_models import check_model
from random_runs import try_seeds
from samples import samples_of
from support import DATA, assert_same, feeds_of

import symshape as ss
from symshape.ir.ops import OPS, Trait
from symshape.lower.backends.native.backend import native_ops

pytestmark = pytest.mark.filterwarnings("ignore:these ops have no CUDA kernel")


def checked(name):
    path = DATA / "models" / f"{name}.onnx"
    graph = ss.load(path)
    program, reference = ss.compile(graph, "cuda"), ss.compile(graph, "numpy")
    for feed in feeds_of(path):
        assert_same(program.run(feed), reference.run(feed), 1e-4)
    return program


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_transformers_compile_and_stay_on_the_device(cupy, family):
    programs = [checked(f"{family}_{exporter}") for exporter in ("dynamo", "legacy")]
    for program in programs:
        assert {kernel.op for kernel in program.kernels if kernel.backend != "cuda"} <= {"Sizes"}
    nvrtc.assert_compiles(emulation.merged(program.source for program in programs), optimise=False)


@pytest.mark.parametrize("name", ["cond_dynamo", "scripted_legacy", "detect_legacy"])
def test_branches_loops_and_sizes_from_data(cupy, name):
    assert {kernel.backend for kernel in checked(name).kernels} == {"cuda", "numpy"}


def test_random_graphs(cupy):
    try_seeds(agrees_with_numpy, 3, "cuda")


def test_random_models(cupy):
    try_seeds(check_model, 6, "cuda")


@pytest.mark.thorough
def test_every_compiled_op_with_a_zero_on_each_axis(cupy):
    ops = sorted(op for op in native_ops() & OPS.keys() if Trait.RANDOM not in OPS[op].traits)
    graphs = [sample.graph() for op in ops for sample in samples_of(op)]
    runs = [list(valid_runs(graph)) for graph in graphs]
    program = ss.compile(side_by_side(graphs), "cuda")
    for turn in range(max(map(len, runs))):
        feeds, wanted = zip(*(own[turn % len(own)] for own in runs), strict=True)
        got = program(*(x for feed in feeds for x in feed))
        assert_same(got, [x for want in wanted for x in want], 1e-4)
    nvrtc.assert_compiles(program.source, optimise=False)
