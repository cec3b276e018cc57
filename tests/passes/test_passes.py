"""Each `.ssir` file here names passes on its RUN line, and says in CHECK lines what they give."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options
from support import assert_same

import symshape as ss
from symshape.cli import main
from symshape.dsl.graph import unwrap
from symshape.infer import infer
from symshape.lower.pipeline import PASSES
from symshape.symbolic import dims as d
from symshape.testing import check_passes

FILES = sorted(Path(__file__).parent.glob("*.ssir"))
STAGES = sorted(Path(__file__).parent.glob("stages/*.ssir"))  # each has an EMIT line
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


def passes_of(path):
    return re.search(r"^# RUN: (.*)", path.read_text(), re.MULTILINE)[1].split(", ")


def feeds_for(graph):
    """Every mix of the sizes 0, 1 and 3."""
    random, symbols = np.random.default_rng(0), graph.input_symbols()
    for choice in itertools.product((0, 1, 3), repeat=len(symbols)):
        sizes, feed = dict(zip(symbols, choice, strict=True)), {}
        for value in graph.inputs:
            numbers = random.normal(size=[d.substitute(dim, sizes) for dim in value.declared.dims])
            feed[value.name] = np.asarray(
                numbers > 0 if value.dtype == "bool" else numbers, value.dtype
            )
        yield feed


@each_file
def test_the_check_lines_match_and_each_pass_keeps_the_values(path):
    check_passes(path)


@pytest.mark.parametrize("path", STAGES, ids=lambda path: path.stem)
def test_a_later_stage_prints_as_checked_and_runs_as_numpy_does(path, tmp_path):
    flags = re.search(r"^# EMIT: (.*)", path.read_text(), re.MULTILINE)[1].split()
    assert_checks_match(path, ["--emit", *flags], tmp_path)
    native, reference = (ss.compile(ss.load(path), backend) for backend in ("native", "numpy"))
    for feed in feeds_for(infer(unwrap(ss.load(path)))):
        assert_same(native.run(feed), reference.run(feed), 1e-4)


def assert_checks_match(path, flags, tmp_path):
    lowered = tmp_path / "lowered.ssir"
    with pytest.MonkeyPatch.context() as patch, lowered.open("w") as file:
        patch.setattr("sys.stdout", file)
        assert main(["lower", str(path), *flags]) == 0
    options = parse_argv_options(["filecheck", str(path), "--input-file", str(lowered)])
    assert Matcher.from_opts(options).run() == 0


def test_every_pass_has_a_file():
    assert {path.stem for path in FILES if path.stem in passes_of(path)} >= {*PASSES, "fuse"}
