"""Quantised ops, against the numpy back end: sums exactly, and requantised codes within a step."""

import itertools

import numpy as np
import pytest
from quantised_models import S8, U8, F, Model, scales, weights
from single_node import codes

import symshape as ss

EDGES = [np.nan, -np.nan, np.inf, -np.inf, 0.5, 1.5, 2.5, -0.5, -0.0, 1e30, -1e30, -1.3e7, 5e6]


def test_products_of_two_inputs_with_either_sign_and_any_zero_points():
    g, results = Model(), []
    for left, right in itertools.product((U8, S8), repeat=2):
        a, b = g.input(left, "b", "m", "k"), g.input(right, "k", "n")
        zeros = g.input(left, *["m"] * (left == right)), g.input(right, "n")
        results.append(g.MatMulInteger(a, b, *zeros))
    check = g.checker([*results, g.MatMulInteger(a, g.input(U8, "k"))])
    for m, k, n in itertools.product([0, 1, 7, 75], [0, 1, 37, 300], [0, 1, 17, 200]):
        check(g.feed(b=1 + m % 2, m=m, k=k, n=n))


def test_packed_weights_never_saturate():
    """Extreme rows meet weights that allow 16-bit sums of each length, or of none."""
    g = Model()
    spreads = np.repeat([2, 12, 25, 60, 1000], 16)[:70]
    mixed = weights(523, 70, spread=spreads)
    limits = np.repeat([12, 13, 16, 21, 32, 64, 65, -64, -65, -128], 16)
    even = np.broadcast_to(limits.astype(S8), (523, 160))
    x = g.input(U8, "m", 523)
    results = [g.MatMulInteger(x, w) for w in (mixed, even)]
    results.append(g.MatMulInteger(x, codes(2, 523, 3), U8(255), np.array([0, 128, 255], U8)))
    results.append(g.MatMulInteger(mixed.T.copy(), g.Transpose(x), S8(-128), U8(7)))
    check = g.checker(results)
    for m in (0, 1, 4, 5, 150):
        check(g.feed(m=m))
        check({x: np.full((m, 523), 255, U8)})


def test_sums_that_pass_int32_wrap():
    g = Model()
    x = g.input(U8, 5, "k")
    g.checker([g.MatMulInteger(x, g.Transpose(x))])({x: np.full((5, 40000), 255, U8)})


def test_quantising_rounds_and_saturates_exactly():
    g = Model()
    x, scale = g.input(F, "m", 3), g.input(F)
    zeros = U8(0), U8(255), S8(-128), S8(5), np.int16(-9), np.uint16(65535)
    results = [g.QuantizeLinear(x, scale, zero) for zero in zeros]
    results += [g.DequantizeLinear(y, scale, zero) for y, zero in zip(results, zeros, strict=True)]
    by_column = np.array([0.01, 0, -0.3], F), np.array([-128, 0, 127], S8)
    results.append(g.DequantizeLinear(g.QuantizeLinear(x, *by_column), *by_column))
    check = g.checker([*results, *g.DynamicQuantizeLinear(x, results=3)])
    for m, size in itertools.product((0, 1, 700), (0.01, 0, 1, np.inf)):
        check(g.feed(m=m) | {scale: np.array(size, F)})
    for edges in (EDGES, EDGES[2:], EDGES[4:], [0], [3], [-3]):
        check({x: np.array(edges, F).repeat(3).reshape(-1, 3), scale: np.array(1, F)})


def test_fused_and_quantised_products():
    g, w, bias = Model(), weights(21, 19), scales(19)
    x, a, signed = g.input(F, "b", "m", 21), g.input(U8, "m", 21), g.input(S8, "m", 21)
    of_w, of_y = (scales(19), np.zeros(19, S8)), (F(0.1), S8(-3))
    sums = weights(19).astype(np.int32) * 50
    check = g.checker(
        [
            g.QLinearMatMul(signed, F(0.02), S8(4), w, *of_w, *of_y),
            g.ms_QGemm(a, F(0.02), U8(99), w.T.copy(), *of_w, sums, *of_y, transB=1, alpha=0.5),
            g.ms_QGemm(g.Transpose(a), F(0.02), U8(99), w, F(0.01), S8(3), transA=1),
            g.ms_DynamicQuantizeMatMul(x, codes(21, 19), scales(19), codes(19), bias),
            g.ms_MatMulIntegerToFloat(a, w, F(0.02), scales(19), U8(120), None, bias),
        ]
    )
    for b, m in (0, 2), (1, 0), (1, 1), (3, 20):
        check(g.feed(b=b, m=m))


def test_ops_between_codes():
    g = Model()
    a, b = (g.input(S8, "n", 3, 4), F(0.03), S8(-7)), (g.input(S8, 4), F(0.011), None)
    y = F(0.023), S8(9)
    check = g.checker(
        [
            *(op(*a, *b, *y) for op in (g.ms_QLinearAdd, g.ms_QLinearMul)),
            *(op(*a, *y) for op in (g.ms_QLinearSigmoid, g.ms_QLinearLeakyRelu)),
            g.ms_QLinearSoftmax(*a, F(1 / 256), S8(-128), axis=1, opset=11),
            g.ms_QLinearReduceMean(*a, *y, axes=[1], keepdims=0),
            g.ms_QLinearGlobalAveragePool(*a, *y, channels_last=1),
            g.ms_QLinearAveragePool(*a, *y, kernel_shape=[2], pads=[1, 0]),
            g.ms_QLinearWhere(np.array([True, False] * 2), *a, *b, *y),
            g.ms_QLinearConcat(*y, *a, *a, axis=1),
        ],
        steps=1,
    )
    for n in (0, 1, 40):
        check(g.feed(n=n))


def test_quantised_embeddings():
    g = Model()
    ids, tables = g.input(np.int32, "b", "n"), [codes(rows, 8) for rows in (9, 6, 2)]
    coded = *tables, codes(8), codes(8), None, *scales(5), *codes(5)
    check = g.checker([g.ms_QEmbedLayerNormalization(ids, g.Mod(ids, np.int32(2)), *coded)])
    for shape in (0, 2), (2, 6):
        check({ids: (codes(*shape) % 9).astype(np.int32)})


def test_parameters_that_do_not_fit_are_refused():
    g = Model()
    y = g.MatMulInteger(g.input(U8, "m", 4), weights(4, 6), g.input(U8, "z"))
    program = ss.compile(g.graph([y]), "native")
    assert program.run(g.feed(m=3, z=3))[0].shape == (3, 6)
    with pytest.raises(ss.Error, match="MatMulInteger"):
        program.run(g.feed(m=3, z=2))
