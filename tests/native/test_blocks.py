"""Products and gathers whose weights are quantised in blocks."""

import numpy as np
import pytest
from block_cases import CASES, Case, Model, normal, on_the_grid

import symshape as ss


def is_native(program):
    return {kernel.backend for kernel in program.kernels} == {"native"}


@pytest.fixture(scope="module")
def products():
    """One program with every case, and the matrix and the bias of each."""
    model, outputs, weights = Model(), [], []
    x = model.input(np.float32, "b", "m", 300)
    for number, case in enumerate(CASES):
        operands, matrix = case.weights()
        bias = normal(case.columns) if number % 2 else None
        outputs.append(model.add("ms.MatMulNBits", x, *operands, None, bias, **case.attributes))
        weights.append((matrix, 0 if bias is None else bias))
    program = ss.compile(model.graph(outputs), "native", 3)
    assert is_native(program)
    return lambda x: zip(CASES, program(x), weights, strict=True)


@pytest.mark.parametrize("rows", [(0, 2), (1, 0), (1, 1), (2, 1), (1, 3), (1, 7), (3, 67)])
def test_only_level_4_rounds_the_left_side_and_that_bounds_its_error(products, rows):
    x = normal(*rows, 300) * np.exp(normal(*rows, 1) * 8)
    for case, found, weights in products(x):
        case.assert_near(found, x, *weights)


def test_integer_sums_do_not_saturate(products):
    x = on_the_grid(1, 7, 300)
    for case, found, weights in products(x):
        case._replace(level=0).assert_near(found, x, *weights)


@pytest.mark.parametrize("rows", [2, 6])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_nan_and_inf_spoil_their_own_row_alone(products, rows, odd):
    x = normal(1, rows, 300)
    x[0, 0, 299], x[0, 1] = odd, 0
    for case, found, weights in products(x):
        assert not np.isfinite(found[0, 0]).any()
        case.assert_near(found[:, 1:], x[:, 1:], *weights)


def test_the_work_after_a_product_joins_its_kernel():
    model, case = Model(), Case(40, 24, 4, 16)
    x = model.input(np.float32, "n", 40)
    gate, up = (
        model.add("ms.MatMulNBits", x, *case.weights()[0], **case.attributes) for _ in range(2)
    )
    graph = model.graph([model.add("Mul", model.add("Mul", gate, model.add("Sigmoid", gate)), up)])
    program, x = ss.compile(graph, "native"), normal(5, 40)
    assert len(program.kernels) == 2 and is_native(program)
    np.testing.assert_allclose(program(x), ss.compile(graph, "numpy")(x), 1e-4, 1e-5)


def test_weights_of_the_wrong_size_are_refused():
    model, case = Model(), Case(40, 24, 4, 16)
    codes, scales, _ = case.weights()[0]
    x = model.input(np.float32, "n", 40)
    y = model.add("ms.MatMulNBits", x, codes, scales[1:], **case.attributes)
    with pytest.raises(ss.Error, match="MatMulNBits"):
        ss.compile(model.graph([y]), "native")(normal(1, 40))
