"""A pass from outside the package, which writes `x * sigmoid(x) * y` as one op.

From this folder:

    symshape lower fuse_swiglu.ssir --passes fuse_swiglu:fuse_swiglu
    pytest fuse_swiglu.py
"""

from pathlib import Path

import symshape as ss
from symshape.testing import check_passes


def fuse_swiglu(graph):
    def change(builder, node):
        found = node.match("Mul(Mul(x, Sigmoid(x)), y)")
        # Mul broadcasts, and swiglu does not.
        if found and builder.facts.equal(found["x"].shape, found["y"].shape):
            return ss.swiglu(found["x"], found["y"])
        return None

    return ss.rewrite(graph, change)


def test_fuse_swiglu():
    check_passes(Path(__file__).with_suffix(".ssir"), [fuse_swiglu])
