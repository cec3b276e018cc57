"""The ONNX project's own operator tests, through `onnx.backend`, for values and for shapes."""

import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import symshape as ss
from symshape import onnx_backend
from symshape.formats.onnx.importer import import_model
from symshape.infer import infer
from symshape.ir.dtypes import dtype_name
from symshape.ir.types import TensorType
from symshape.runtime.kernels.registry import widened
from symshape.symbolic import dims as d

UNSETTLED = ("Random", "Bernoulli", "Multinomial")


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_value(item) for item in value]
    return value if value is None else np.asarray(value)


@cache
def cases():
    """Those of the default domain and of `ai.onnx.ml`."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    known = ("", "ai.onnx.ml")
    return [case for case in collected if all(x.domain in known for x in case.model.graph.node)]


def is_expanded(case):
    """Such a case repeats another in terms of simpler ops, and takes many times as long."""
    return "_expanded" in case.name


def is_repeatable(case):
    random = any(node.op_type.startswith(UNSETTLED) for node in case.model.graph.node)
    return not random and "training_dropout" not in case.name


def asks_for_lost_digits(case):
    """It spells out `log(sum(exp(x)))`, which cannot give the digits near 0 that it expects."""
    return is_expanded(case) and "_small_lo" in case.name


def check_value(got, want, rtol, atol):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            check_value(*pair, rtol, atol)
    elif want is None:
        assert got is None
    else:
        assert (got.shape, dtype_name(got.dtype)) == (want.shape, dtype_name(want.dtype))
        dtype, got, want = dtype_name(want.dtype), widened(got), widened(want)
        if want.dtype.kind in "fc":
            # What is expected in 16 bits was summed in them, so a better sum is a few steps off.
            least = {"float16": 1e-2, "bfloat16": 2e-2}.get(dtype, 0)
            np.testing.assert_allclose(got, want, max(rtol, least), max(atol, least))
        else:
            np.testing.assert_array_equal(got, want)


def check_run(case, backend="numpy"):
    prepared = onnx_backend.prepare(case.model, backend=backend)
    for inputs, outputs in case.data_sets:
        got = prepared.run(as_value(list(inputs)))
        check_value(list(got), as_value(list(outputs)), case.rtol, case.atol)
    return "passed"


def with_symbolic_dims(model, inputs):
    """A copy in which each axis of each input has a name of its own, and the size of each name."""
    model, sizes = onnx.ModelProto.FromString(model.SerializeToString()), {}
    for info, value in zip(model.graph.input, inputs, strict=False):
        is_vector_of_sizes = getattr(value, "ndim", 0) == 1 and value.dtype.kind == "i"
        if info.type.HasField("tensor_type") and not is_vector_of_sizes:
            for dim, size in zip(info.type.tensor_type.shape.dim, value.shape, strict=False):
                dim.dim_param = f"s{len(sizes)}"
                sizes[d.symbol(dim.dim_param)] = size
    return model, sizes


def with_constant_inputs(model, inputs):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for info, value in zip(model.graph.input, inputs, strict=False):
        if info.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(value, info.name))
    return model, {}


def check_types(case, variant):
    """No dtype, dim or requirement is contradicted. Tells whether every dim was stated."""
    inputs, outputs = (as_value(list(side)) for side in case.data_sets[0])
    model, sizes = variant(case.model, inputs)
    graph, verdict = infer(import_model(model)), "exact"
    for requirement in graph.requirements:
        assert d.substitute(requirement.condition, sizes) is not False, requirement.violation(sizes)
    for value, want in zip(graph.outputs, outputs, strict=True):
        if isinstance(value.type, TensorType):
            assert value.dtype == dtype_name(want.dtype)
            if value.shape is None:
                verdict = "unranked"
                continue
            for dim, size in zip(value.shape, want.shape, strict=True):
                if isinstance(stated := d.substitute(dim, sizes), int):
                    assert stated == size, f"{value.type} is not {want.shape}"
                elif verdict == "exact":
                    verdict = "ranked"
    return verdict


def tally(check, chosen):
    """The names of the cases with each verdict. A failure lists every case that fails."""
    verdicts = defaultdict(list)
    for case in chosen:
        try:
            verdicts[check(case)].append(case.name)
        except (AssertionError, ValueError, ss.Error) as error:
            verdicts["wrong"].append(f"{case.name}: {' '.join(str(error).split())[:200]}")
    assert not verdicts["wrong"], "\n".join(verdicts["wrong"])
    return verdicts


def test_values():
    chosen = [c for i, c in enumerate(cases()) if not is_expanded(c) or i % 7 == 0]
    chosen = [case for case in chosen if is_repeatable(case) and not asks_for_lost_digits(case)]
    assert len(tally(check_run, chosen)["passed"]) >= 1600


@pytest.mark.parametrize(
    ("variant", "share"), [(with_constant_inputs, 0.95), (with_symbolic_dims, 0.7)]
)
def test_types(variant, share):
    chosen = [case for case in cases() if not is_expanded(case)]
    assert len(tally(lambda case: check_types(case, variant), chosen)["exact"]) >= share * len(
        chosen
    )


def test_the_cases_of_machine_learning_are_among_them():
    ops = {node.op_type for case in cases() for node in case.model.graph.node if node.domain}
    assert {"TreeEnsemble", "LabelEncoder", "ArrayFeatureExtractor", "Binarizer"} <= ops


@pytest.mark.thorough
def test_native_transforms_keep_each_case_to_its_own_tolerance():
    chosen = [case for case in cases() if case.name.startswith(("test_dft", "test_stft"))]
    assert len(tally(lambda case: check_run(case, "native"), chosen)["passed"]) >= 8
