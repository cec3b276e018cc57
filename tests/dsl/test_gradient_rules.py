"""Every differentiable op against finite differences in float64, at sizes 0, 1 and more."""

import pytest
from differences import assert_gradients_match
from samples import SIZES, feed_for, samples_of

import symshape as ss
from symshape.dsl.graph import wrap
from symshape.ir.ops import OPS, Trait
from symshape.rewriting.gradients import differentiable_ops

# The documented exception: without pixels, the gradient of the scale is nan.
NAN_SCALE = ("GroupNormalization", "InstanceNormalization", "com.microsoft.GroupNorm")


@pytest.mark.parametrize(
    "op",
    sorted(
        op for op in differentiable_ops() if Trait.RANDOM not in OPS[op].traits or op == "Dropout"
    ),
)
def test_gradient(op):
    for sample in samples_of(op):
        graph = sample.graph("float64")
        if len(graph.outputs) > 1 and "Normalization" in op:
            graph.outputs, graph.output_names = graph.outputs[:1], graph.output_names[:1]
        forward = ss.compile(wrap(graph), "numpy")
        backward = ss.compile(ss.vjp(wrap(graph)), "numpy")
        assert_gradients_match(forward, backward, feed_for(graph, SIZES))
        runs = 0
        for symbol in graph.input_symbols():
            for size in (0, 1):
                feed = feed_for(graph, SIZES | {symbol.name: size})
                try:
                    forward.run(feed)
                except ss.Error:
                    continue
                if op in NAN_SCALE and (symbol.name, size) == ("w", 0):
                    continue
                assert_gradients_match(forward, backward, feed)
                runs += 1
        assert runs >= len(graph.input_symbols()) / 2  # a quarter of those tried
