"""Large and hostile models get an answer, or an error that names the limit."""

import gc
import subprocess
import sys

import onnx
import pytest
from analysis import chain, layers
from text_models import Inferred, model_of

import symshape as ss
from symshape.infer.site import RULES
from symshape.ir import limits
from symshape.ir.errors import LimitError

HUGE = "s = Constant<value_ints=[1000000, 1000000]>() "


def repeated(count, step):
    """`step` takes `v@` to `v#`."""
    return " ".join(step.replace("@", str(i)).replace("#", str(i + 1)) for i in range(count))


def test_a_chain_of_100_000_nodes_meets_no_recursion_limit(tmp_path):
    model = onnx.load(chain(tmp_path, 100_000))
    model.graph.node.append(onnx.helper.make_node("NonZero", ["x100000"], ["hits"]))
    onnx.save(model, tmp_path / "long.onnx")
    assert ss.analyze(tmp_path / "long.onnx").shape("hits") == (3, *ss.dims("hits"))
    assert gc.isenabled()


def test_more_of_the_same_layers_run_no_more_rules(tmp_path, monkeypatch):
    calls, rule = [], RULES["MatMul"]

    def counted(*arguments):
        calls[-1] += 1
        return rule.function(*arguments)

    monkeypatch.setitem(RULES, "MatMul", rule._replace(function=counted))
    for count in (4, 40):
        calls.append(0)
        ss.analyze(layers(tmp_path, count))
    assert calls[0] == calls[1] > 0


def test_the_node_count(monkeypatch):
    monkeypatch.setattr(limits, "NODES", 50)
    with pytest.raises(LimitError, match="limit of 50 nodes"):
        Inferred("float[n] v0", repeated(60, "v# = Relu(v@)") + " y = Relu(v60)")


def nested_loops(depth):
    text = f"r{depth} = Concat<axis=0>(v{depth}, v{depth})"
    for i in range(depth, 0, -1):
        text = f"""r{i - 1} = Loop(m, yes, v{i - 1})<body = b (int64 t{i}, bool c{i}, float[] v{i})
            => (d{i}, r{i}) {{ d{i} = Identity(c{i}) {text} }}>"""
    return "float[n] v0, int64 m", text + " y = Relu(r0)"


def test_nested_loops(monkeypatch):
    assert Inferred(*nested_loops(4)).y == "float32[r0]"
    with pytest.raises(LimitError, match="passes"):
        Inferred(*nested_loops(20))
    monkeypatch.setattr(limits, "NESTING", 3)
    with pytest.raises(LimitError, match="nested"):
        Inferred(*nested_loops(4))


def test_a_rank_past_the_limit():
    with pytest.raises(LimitError, match="rank"):
        Inferred("float[n] x, int64[100] s", "y = Expand(x, s)")


def test_contents_that_outgrow_the_limit_become_unknown():
    squares = repeated(30, "p@ = Add(v@, m) v# = Mul(p@, p@)")
    nodes = f"v0 = Shape<end=1>(x) m = Shape<start=1>(x) {squares} y = ConstantOfShape(v30)"
    assert Inferred("float[n,m] x", nodes).y == "float32[y]"


CAPPED = """
import resource, sys, symshape as ss
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for path in sys.argv[1:]:
    try:
        print(ss.analyze(path).shape("y"))
    except ss.Error as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_huge_sizes_and_formulas_under_a_cap_of_2_gb(tmp_path):
    doubling = "u@ = Slice(v@, one, cut, zero) v# = Concat<axis=0>(u@, v@)"
    cut = "m = Shape<start=1>(v0) cut = Neg(m) "
    cases = [
        ("float[n] x", HUGE + "y = ConstantOfShape(s)", "(1000000, 1000000)"),
        ("float[n] x", HUGE + "all = Expand(i1, s) y = Gather(x, all)", "(1000000, 1000000)"),
        ("float[n] x", HUGE + "n = ReduceProd(s) y = Tile(s, n)", "(2000000000000,)"),
        ('float["9**9**9**9"] x', "y = Relu(x)", "limit"),
        ("float[n] v0", repeated(300, "v# = Concat<axis=0>(v@, v@)") + " y = Relu(v0)", "(n,)"),
        ("float[2] v0", repeated(300, "v# = Concat<axis=0>(v@, v@)") + " y = Relu(v0)", "limit"),
        ("float[n,m] v0", cut + repeated(99, doubling) + " y = Relu(v0)", "(n, m)"),
    ]
    paths = [tmp_path / f"{index}.onnx" for index in range(len(cases))]
    for path, (inputs, nodes, _) in zip(paths, cases, strict=True):
        onnx.save(model_of(inputs, nodes), path)
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert not done.stderr
    for line, (*_, said) in zip(done.stdout.splitlines(), cases, strict=True):
        assert said in line


def test_a_huge_result_of_small_constants_is_not_folded(tmp_path):
    nodes = HUGE + "all = ConstantOfShape(s) n = ReduceProd(s) y = Tile(s, n)"
    onnx.save(model_of("float[n] x", nodes), tmp_path / "m.onnx")
    assert "1000000000000" in ss.compile(ss.load(tmp_path / "m.onnx"), backend="numpy").source
