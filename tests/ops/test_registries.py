"""The registries agree with each other, with the schemas and with the docs."""

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import symshape as ss
from symshape import onnx_backend
from symshape.infer.context import RULES
from symshape.ir.ops import OPS
from symshape.runtime.kernels import KERNELS

RENAMED = {"Scatter": "ScatterElements", "Upsample": "Resize"}
SCHEMAS = [schema for schema in onnx.defs.get_all_schemas() if not schema.domain]


def test_every_op_has_a_rule_and_a_kernel():
    assert {RENAMED.get(schema.name, schema.name) for schema in SCHEMAS} <= OPS.keys()
    assert OPS.keys() == RULES.keys() == KERNELS.keys()


def test_every_op_takes_the_operands_and_attributes_of_its_schema():
    named = {schema.name: schema for schema in SCHEMAS if schema.name != "Constant"}
    named |= {f"{s.domain}.{s.name}": s for s in get_all_operator_schema() if s.domain}
    for name in named.keys() & OPS.keys():
        schema, op = named[name], OPS[name]
        assert set(schema.attributes) <= {*op.attributes, *op.bodies}, name
        assert len(schema.inputs) <= len(op.operands), name
        assert len(schema.outputs) <= len(op.results), name


def test_every_default_is_that_of_the_schema():
    for schema in SCHEMAS:
        specs = OPS[schema.name].attributes if schema.name in OPS else {}
        for name, spec in specs.items():
            stated = name in schema.attributes and schema.attributes[name].default_value
            if stated and stated.type and spec.kind in ("int", "float", "str"):
                want = onnx.helper.get_attribute_value(stated)
                want = want.decode() if spec.kind == "str" else pytest.approx(want)
                assert spec.default == want, (schema.name, name)


@pytest.mark.filterwarnings("ignore::symshape.base.errors.Notice")
def test_all_that_cannot_run_is_named_in_one_message(backend):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[n] x, bool test) => (y, z) {
            a = my.First(x)
            y = If(test) <then_branch = yes () => (b) { b = my.Second(a) },
                          else_branch = no () => (b) { b = my.First(a) }>
            z = Cast<to = 16>(x) }""")
    with pytest.raises(ss.Error, match=r"'my.First', 'my.Second'"):
        onnx_backend.prepare(model, backend=backend)
