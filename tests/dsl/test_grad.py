"""`grad` and `value_and_grad` of functions, against derivatives worked out by hand."""

import numpy as np
import pytest
from support import assert_same

import symshape as ss

jit = ss.jit(backend="numpy")
X = np.linspace(-1, 2, 4)


def test_it_compiles_itself_and_nests():
    third = ss.grad(ss.grad(ss.grad(lambda x: x**4 + ss.sin(x))))
    assert_same([third(2.0)], [np.float64(48 - np.cos(2))])


def test_gradients_are_nested_as_the_arguments_are():
    def loss(params, x, scale=1):
        return scale * ss.sum(params["w"] * x**2), {"count": x.size}

    params = {"w": 3 * X, "unused": [np.ones((0, 2), "float32")]}
    both = jit(ss.value_and_grad(loss, argnums=(0, -1), has_aux=True))
    (value, aux), (to_params, to_x) = both(params, X, scale=2)
    assert_same([value, aux["count"]], [6 * np.sum(X**3), np.int64(4)])
    assert_same([to_params["w"], to_x], [2 * X**2, 12 * X**2])
    assert_same(to_params["unused"], params["unused"])
    slope, aux = jit(ss.grad(loss, 1, has_aux=True))(params, X)
    assert_same([slope, aux["count"]], [6 * X**2, np.int64(4)])


def test_only_the_argument_varies():
    """The same value is a constant where it comes in as another argument, or by a closure."""

    def outer(x):
        return ss.sum(x * ss.grad(lambda a, b: ss.sum(a * a * b * x))(x, x))

    assert_same(jit(ss.value_and_grad(outer))(X), [np.sum(2 * X**4), 8 * X**3])


def test_through_a_jitted_function_and_a_graph():
    cube = ss.jit(["n"], dtype=float, backend="numpy")(lambda x: ss.sum(x**3))
    graph = ss.trace(lambda x: ss.sum(x**3), ["n"], dtype=float)
    for slope in (ss.grad(cube), ss.grad(lambda x: graph(x))):
        assert_same([jit(slope)(X)], [3 * X**2])


def test_stop_gradient(backend):
    def rounded(x):
        return ss.sum((x + ss.stop_gradient({"error": ss.round(x) - x})["error"]) ** 2)

    graph = ss.grad(ss.trace(rounded, ["n"], dtype=float))
    for slope in (jit(ss.grad(rounded)), ss.compile(graph, backend)):
        assert_same([slope(X + 0.25)], [2 * np.round(X + 0.25)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ss.grad(lambda x: x)(X), "must return a float scalar"),
        (lambda: ss.grad(lambda x: (x, x))(1.0), "has_aux"),
        (lambda: ss.grad(lambda x: x, has_aux=True)(1.0), "one more result"),
        (lambda: ss.grad(lambda x: 1.0 * x)(1), "only floats"),
        (lambda: ss.grad(lambda x: x, 1)(1.0), "argnums is 1"),
        (lambda: ss.grad(lambda x: x, (0, -1))(1.0), "twice"),
        (lambda: ss.grad(lambda x: x, "x"), "must be an integer"),
        (lambda: ss.grad(lambda x: x, of="y"), "for graphs"),
        (lambda: ss.grad(ss.Graph(), argnums=0), "for functions"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(ss.Error, match=message):
        call()
