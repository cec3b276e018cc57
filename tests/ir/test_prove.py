"""The prover alone, and dims as sympy's tools see them."""

import itertools
import pickle

import pytest
import sympy
from support import DATA

import symshape as ss

n, m = ss.dims("n m")


@pytest.mark.parametrize(
    ("claim", "assume", "answer"),
    [
        ("n//2 + (n + 1)//2 == n", [], True),
        ("n >= 1", [], None),
        ("n >= 1", "n > m", True),
        ("n < 0", [], False),
        ("2*n == 2*m + 1", [], False),
        ("n % 4 == 0", ["n % 8 == 0"], True),
        ("min(n, 512) == n", [n <= 512], True),
        (n // 2 + (n + 1) // 2 == n, [], True),
        (n * m >= n, [], None),
        (n * m >= n, m >= 1, True),
        ((n == m) & (m == 3), [n != 3], False),
        (True, [], True),
    ],
    ids=lambda _: "",
)
def test_answers(claim, assume, answer):
    assert ss.prove(claim, assume=assume) is answer


@pytest.mark.parametrize(
    ("claim", "assume"), [(n + 1, []), ("n +", []), ("n > 0", ["n < m", "m < n"])], ids=lambda _: ""
)
def test_what_is_no_question(claim, assume):
    with pytest.raises(ss.Error):
        ss.prove(claim, assume)


def test_dims_take_subs_by_name_and_lambdify():
    graph = ss.trace(lambda x, y: (x[1::3], x[:5], x + y, ss.concat([x, y])[:-2]), [n], [m])
    analysis = ss.analyze(graph)
    formulas = [lambda a, b: (a + 1) // 3, lambda a, b: min(a, 5), lambda a, b: b if a == 1 else a]
    formulas.append(lambda a, b: max(a + b - 2, 0))
    for (name, value), want in zip(graph.outputs.items(), formulas, strict=True):
        for (dim,), symbols in itertools.product(
            [value.shape, analysis.shape(name)], [(n, m), sympy.symbols("n m")]
        ):
            function = sympy.lambdify(symbols, dim)
            for a, b in [(0, 0), (1, 7), (7, 1), (9, 9)]:
                assert dim.subs({"n": a, "m": b}) == function(a, b) == want(a, b)


def test_a_dim_is_still_sympys_symbol():
    (dim,) = ss.analyze(ss.trace(lambda x: x, [n])).shape("x")
    plain = sympy.Symbol("n", integer=True, nonnegative=True)
    assert dim == plain and plain == dim and {plain: 1}[dim] and dim - plain == 0
    assert dim != sympy.Symbol("n") and pickle.loads(pickle.dumps(dim)).subs("n", 2) == 2


def test_a_slice_of_a_shape_compares_as_the_whole_does():
    x = ss.Graph().input("x", [n, (m + 1) // 2, 4])
    assert x.shape[1:] == ((m + 1) // 2, 4) and x.shape[:2] == (n, (m + 1) // 2)
    batch, seq = ss.dims("batch seq")
    shape = ss.analyze(DATA / "models" / "gpt2_dynamo.onnx").shape("linear")
    assert shape == (batch, seq, 101) and shape[:2] == (batch, seq)
