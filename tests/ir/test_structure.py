"""The verifier names each way in which a pass can break a graph."""

from dataclasses import replace

import pytest

import symshape as ss
from symshape.ir.structure import check_structure
from symshape.ir.text import parse_graph

BRANCHES = """%y = If(%flag)
body then_branch {
  %found: int64[1, k] = NonZero(%x)
  bind k = dim(%found, 1)
  output %found
}
body else_branch {
  output %x
}
"""


def graph_of(lines):
    return parse_graph(f"ssir 1\ngraph {{\ninput %x: float32[n]\ninput %flag: bool\n{lines}\n}}")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("%y = Add(%x)", "1 operands do not fit"),
        ("%y = Add(%x, _)", "the operand 'b' is missing"),
        ("%y, %z = Relu(%x)", "it cannot have 2 results"),
        ("%y = Add(%x, %flag)", "b must have dtype float32, not bool"),
        ("%y: int32[n] = Relu(%x)", "its result 'y' must have dtype float32"),
        ("%y = If(%flag)", "its bodies must be"),
        ("%y: float32[m] = Relu(%x)", "the type of 'y' uses the symbol 'm'"),
        ('%y = Fill(shape=dims[m], dtype="bool")', "the attribute 'shape' uses the symbol 'm'"),
        ("require m > 1", "a requirement of the graph uses the symbol 'm'"),
        ("%y: int64[1, n] = NonZero(%x)\nbind n = dim(%y, 1)", "'n' is bound twice"),
        ("%y: int64[1, k] = NonZero(%x)\nbind k = dim(%y, 2)", "bound to no axis that exists"),
        (BRANCHES + "%z: float32[k] = Relu(%x)", "the type of 'z' uses the symbol 'k'"),
        ("input %x~1", "two inputs are named 'x'"),
        ('%y = Fused(%x, kind="loops")', "it must have one body"),
        ('%y = Fused(kind="loops")\nbody body {\n}', "one output for each result"),
    ],
)
def test_a_fault_in_the_text(lines, message):
    with pytest.raises(ss.Error, match=message):
        check_structure(graph_of(lines))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: replace(g, nodes=g.nodes[::-1]), r"'z' \(Relu\): the value 'y' is read where"),
        (lambda g: replace(g, nodes=g.nodes + g.nodes[1:]), "the value 'z' is defined twice"),
        (lambda g: replace(g, nodes=g.nodes[:1]), "the value 'z' is read where it is not defined"),
        (lambda g: replace(g, outputs=g.nodes[0].bodies["then_branch"].outputs), "'found' is read"),
        (lambda g: replace(g, output_names=[]), "one name for each output"),
    ],
)
def test_a_fault_that_only_a_pass_can_make(change, message):
    graph = graph_of(BRANCHES + "%z = Relu(%y)\noutput %z")
    check_structure(graph)
    with pytest.raises(ss.Error, match=message):
        check_structure(change(graph))
