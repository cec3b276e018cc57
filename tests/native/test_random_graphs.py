"""The native back end agrees with the numpy one. CI runs this with sanitizers and for AVX2 too."""

import os

import pytest
from random_graphs import random_feeds, random_graph
from support import assert_same

import symshape as ss


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_GRAPHS", "12"))))
def test_native_agrees_with_numpy(seed):
    graph = random_graph(seed)
    native, reference = ss.compile(graph, "native", 2 + seed % 2), ss.compile(graph, "numpy")
    ran = 0
    for feed in random_feeds(seed):
        try:
            want = reference.run(feed)
        except ss.ShapeError:
            with pytest.raises(ss.ShapeError):
                native.run(feed)
        else:
            assert_same(native.run(feed), want, 3e-4)
            ran += 1
    assert ran >= 3
