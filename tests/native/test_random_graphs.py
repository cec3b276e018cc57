"""The native back end agrees with the numpy one. CI runs this with sanitizers and for AVX2 too."""

import os

import pytest
from random_graphs import agrees_with_numpy


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_GRAPHS", "12"))))
def test_native_agrees_with_numpy(seed):
    agrees_with_numpy(seed, "native", threads=2 + seed % 2)
