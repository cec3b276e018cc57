"""Tests for passes: text in, CHECK lines out, and the same values before and after.

This needs the `testing` extra, for filecheck.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symshape.analysis.examples import example_inputs
from symshape.api.files import as_graph
from symshape.api.passes import GivenPass, run_given
from symshape.base.errors import Error
from symshape.formats.reading import read_text
from symshape.infer import infer
from symshape.ir.graph import Graph
from symshape.ir.text import print_graph
from symshape.lower.backends.protocol import Options
from symshape.lower.backends.registry import NUMPY
from symshape.lower.plan.build import build_plan
from symshape.runtime.program import Program
from symshape.symbolic import dims as d

__all__ = ["check_passes"]

_SIZES = (0, 1, 3)
_MOST_FEEDS = 243


def check_passes(
    path: str | os.PathLike[str],
    passes: Sequence[GivenPass] | None = None,
    *,
    tolerance: float = 1e-5,
) -> None:
    """Run passes on a `.ssir` file, and raise an AssertionError unless they do as it says.

    The passes are those of its RUN line, unless others are given. Its CHECK lines must match the
    result. After each pass the graph must give the same values, and refuse the same inputs, at
    every mix of the sizes 0, 1 and 3.
    """
    text = read_text(Path(path))
    if passes is None:
        if (line := re.search(r"^\s*#\s*RUN:(.*)", text, re.MULTILINE)) is None:
            raise Error(f"{path} has no line such as '# RUN: my_module:my_pass, dce'")
        passes = line[1].replace(",", " ").split()
    graph = infer(as_graph(path))
    feeds, original = list(_feeds(graph)), _program(graph)
    wanted = [_outcome(original, feed) for _, feed in feeds]
    if all(isinstance(results, Error) for results in wanted):
        raise AssertionError(f"{path} runs at none of the sizes {_SIZES}: {wanted[-1]}")
    for given in passes:
        program = _program(graph := run_given(graph, [given]))
        name = getattr(given, "__name__", given)
        for (sizes, feed), want in zip(feeds, wanted, strict=True):
            _compare(
                _outcome(program, feed), want, tolerance, f"after {name}, at {sizes or 'its sizes'}"
            )
    _match_check_lines(text, print_graph(graph))


def _program(graph: Graph) -> Program:
    """For the graph as it stands, so that no other pass can hide a fault or cause one."""
    return NUMPY.program(graph, lambda: build_plan(NUMPY.fuse(graph), NUMPY), Options())


def _feeds(graph: Graph) -> Iterator[tuple[str, dict[str, Any]]]:
    random, symbols = np.random.default_rng(0), graph.input_symbols()
    if len(_SIZES) ** len(symbols) <= _MOST_FEEDS:
        choices: Any = itertools.product(_SIZES, repeat=len(symbols))
    else:
        choices = random.choice(_SIZES, (_MOST_FEEDS, len(symbols))).tolist()
    for choice in choices:
        sizes = dict(zip(symbols, choice, strict=True))
        feed = example_inputs(graph, sizes)  # for indices that are in range
        for name, x in feed.items():
            if isinstance(x, np.ndarray) and x.dtype.kind in "fb":
                numbers = random.normal(size=x.shape)
                feed[name] = np.asarray(numbers > 0 if x.dtype == bool else numbers, x.dtype)
        yield ", ".join(f"{d.show(symbol)}={size}" for symbol, size in sizes.items()), feed


def _outcome(program: Program, feed: dict[str, Any]) -> list[Any] | Error:
    try:
        return program.run(feed)
    except Error as error:
        return error


def _compare(got: list[Any] | Error, want: list[Any] | Error, tolerance: float, where: str) -> None:
    if isinstance(got, Error) or isinstance(want, Error):
        if not isinstance(want, Error):
            raise AssertionError(f"{where}: the graph no longer runs: {got}")
        if not isinstance(got, Error):
            raise AssertionError(f"{where}: the graph runs, though it did not before: {want}")
        return
    for a, b in zip(got, want, strict=True):
        if isinstance(b, list):
            _compare(a, b, tolerance, where)
        elif b is not None and b.dtype.kind in "fc":
            np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(a, b, err_msg=where, strict=True)


def _match_check_lines(checks: str, text: str) -> None:
    from filecheck.matcher import Matcher
    from filecheck.options import parse_argv_options

    with tempfile.TemporaryDirectory() as folder:
        (checked := Path(folder, "checks")).write_text(checks, "utf-8")
        (output := Path(folder, "output")).write_text(text, "utf-8")
        options = parse_argv_options(["filecheck", str(checked), "--input-file", str(output)])
        with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
            failed = Matcher.from_opts(options).run()
    if failed:
        raise AssertionError(
            f"the CHECK lines do not match:\n{said.getvalue()}\nThe result:\n{text}"
        )
