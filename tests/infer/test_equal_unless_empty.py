"""The swiglu rule: dims must be equal unless either is zero, and a symbol may be zero."""

import itertools
import math

import pytest

import symshape as ss
from symshape.dsl.graph import unwrap
from symshape.infer import infer
from symshape.symbolic import dims as d

n, m, a, b = ss.dims("n m a b")


def swiglu(*shapes, assume=()):
    """The result's dims, and the requirements."""
    g = ss.Graph()
    operands = [g.input(f"x{i}", shape, "float32") for i, shape in enumerate(shapes)]
    g.output(ss.swiglu(*operands), "y")
    typed = infer(unwrap(g), assume=map(d.parse_condition, assume))
    return typed.outputs[0].dims, [r.condition for r in typed.requirements if r.kind == "model"]


def test_the_rule_at_every_small_size():
    dims, required = swiglu([n, a], [m, b])
    for x, y in itertools.product(itertools.product(range(3), repeat=2), repeat=2):
        sizes = dict(zip((n, a, m, b), (*x, *y), strict=True))
        valid = all(p == q or 0 in (p, q) for p, q in zip(x, y, strict=True))
        assert all(d.evaluate(condition, sizes) for condition in required) == valid
        if valid:
            want = y if math.prod(x) and not math.prod(y) else x
            assert tuple(d.evaluate(dim, sizes) for dim in dims) == want
            assert swiglu(x, y) == (want, [])
        else:
            with pytest.raises(ss.ShapeError):
                swiglu(x, y)


def test_two_symbols_are_not_equated():
    dims, required = swiglu([n, 128], [m, 128])
    assert required == [d.parse_condition("n == m or n == 0 or m == 0")]
    assert d.symbols_in(dims[0]) == {n, m}


def test_one_symbol_replaces_the_other_only_where_both_are_positive():
    assert swiglu([n, 128], [m, 128], assume=["n >= 1", "m >= 1"])[1] == [d.eq(n, m)]
    assert swiglu([n, 128], [m, 128], assume=["n >= 1"])[1] != [d.eq(n, m)]


def test_no_equality_is_recorded_for_a_zero():
    assert swiglu([0, 128], [m, 128]) == ((0, 128), [])
    assert swiglu([n, 128], [0, 128]) == ((0, 128), [])


def test_a_zero_excuses_only_its_own_axis_and_never_the_rank():
    for other in ([5, 64], [128]):
        with pytest.raises(ss.ShapeError):
            swiglu([0, 128], other)


def test_one_input_is_halved_and_must_be_even():
    assert swiglu([n, m]) == ((n, d.parse("m//2")), [d.parse_condition("m % 2 == 0")])
    with pytest.raises(ss.ShapeError, match="even"):
        swiglu([0, 3])
