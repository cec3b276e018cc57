"""Whole models on the native back end, against onnxruntime."""

import pytest
from published import feed
from support import CORPUS, assert_same, feeds_of, oracle, read_model

import symshape as ss


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_corpus(path, verified_passes):
    program, truth = ss.compile(ss.load(path), "native"), oracle(read_model(path))
    for arrays in feeds_of(path):
        assert_same(
            program.run({name: arrays[name] for name in program.input_names}), truth(arrays), 2e-4
        )


@pytest.mark.published
def test_minilm_runs_wholly_in_generated_code(published):
    path = published("minilm")
    program, truth = ss.compile(ss.load(path), "native"), oracle(read_model(path))
    assert {kernel.backend for kernel in program.kernels} == {"native"}
    for sizes in [(1, 1), (3, 77), (1, 512)]:
        assert_same(program.run(feed("minilm", *sizes)), truth(feed("minilm", *sizes)), 1e-4)
    assert program.profile(feed("minilm", 0, 128)) == []
    with pytest.raises(ss.ShapeError, match="sequence_length <= 512"):
        program.run(feed("minilm", 1, 513))
