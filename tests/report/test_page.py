"""The report in headless Chromium: a script that is added to the page acts, and reads it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from onnx import helper
from written import HOSTILE, MODELS, SKIP, parsed, with_name, written

import symshape as ss
from symshape.ir import dims as d
from symshape.lower.passes.prune import EMPTY_OPERAND, EMPTY_RESULT
from symshape.report.formulas import Formulas

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
FLAGS = [
    *("--headless", "--disable-gpu", "--window-size=1440,900", "--dump-dom"),
    *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # as root, Chromium starts no other way
]
WATCH = """<script>
const faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
</script>"""
ACT = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const enter = (field, text) => { field.value = text; field.dispatchEvent(new Event("input")); };
const type = (name, text) => enter(all("label").find((l) => l.textContent === name).control, text);
const click = (element) => element.dispatchEvent(new MouseEvent("click"));
const seen = {};
try { %s } catch (error) { faults.push(error.stack); }
document.body.replaceChildren(JSON.stringify({ faults, seen }));
</script>"""


@pytest.fixture(scope="module")
def browse(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    folder = tmp_path_factory.mktemp("browser")

    def visit(analysis, script, address=""):
        page = analysis.report().replace("<body>", f"<body>{WATCH}", 1)
        file = folder / "page.html"
        file.write_text(page.replace("</body>", f"{ACT % script}</body>"), encoding="utf-8")
        command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder}", file.as_uri() + address]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300).stdout
        result = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
        assert result["faults"] == []
        return result["seen"]

    return visit


def test_the_page_asks_for_nothing_else(tmp_path):
    page = ss.analyze(written(tmp_path, SKIP)).report()
    assert "default-src 'none'" in page and "Chris Pettitt" in page
    assert not re.search(r"<link|\bsrc=|\bhref=|@import|sourceMappingURL", page)


def test_a_dim_updates_shapes_costs_and_requirements(browse, tmp_path):
    analysis = ss.analyze(written(tmp_path, SKIP))
    script = """
        const look = () => ({
          verdict: texts("#verdict")[0], reason: texts("li.broken small")[1],
          edges: texts(".edge text"), output: texts("#outputs td")[1],
          broken: texts("li.broken code"), blamed: texts(".box.broken .title"),
          repairs: texts(".repair"), costs: all("#cost b").map((b) => Number(b.title)),
        });
        seen.valid = look();
        type("height", "100");
        seen.broken = look();
        click(all(".repair")[1]);
        seen.repaired = look();
        type("height", "-3");
        seen.unreadable = look();
        byId("clear").click();
        seen.blank = look();
        enter(byId("search"), "conv //4");
        seen.found = texts("#tensors td:first-child");
        click(all("#tensors tr")[0]);
        seen.card = texts("#card")[0];
    """
    seen = browse(analysis, script, "#batch=2&height=64&width=1,024")
    cost = analysis.cost().at({"batch": 2, "height": 64, "width": 1024})
    assert seen["valid"]["costs"] == [cost.flops, cost.parameter_bytes, cost.peak_bytes]
    assert seen["valid"]["verdict"] == "Valid" and "[2, 1, 2, 32]" in seen["valid"]["edges"]
    assert seen["broken"]["broken"] == ["height % 32 == 0"]
    assert "100 on axis 2" in seen["broken"]["reason"] and "96 on" in seen["broken"]["reason"]
    assert seen["broken"]["blamed"] == ["Concat"]
    assert seen["broken"]["repairs"] == ["Try height = 96", "Try height = 128"]
    assert seen["repaired"]["output"] == "float32[2, 2, 128, 1024]"
    assert "whole number" in seen["unreadable"]["verdict"]
    assert "[batch, 1, height//2, width//2]" in seen["blank"]["edges"]
    assert seen["found"] == ["p2Conv"] and "strides = (2, 2)" in seen["card"]


def test_a_zero_greys_out_what_prune_removes(browse, tmp_path):
    model = """
        g (float[n,4] x, float[m,4] more, float[4] scale) => (float[?,?] y) {
          gain = Exp(scale)  scaled = Mul(more, gain)  total = ReduceSum(scaled)
          joined = Concat<axis = 0>(x, scaled)  bent = Relu(joined)  y = Max(bent, total)
        }
    """
    path = written(tmp_path, model)
    script = """
        seen.before = texts(".box.pruned");
        type("m", "0");
        seen.after = texts(".box.pruned title");
    """
    seen = browse(ss.analyze(path), script)
    pruned = ss.prune(ss.load(path), dims={"m": 0})
    assert seen["before"] == []
    assert {*seen["after"]} == {"more", "gain", "scaled", "total", "joined"}
    assert {node.name for node in pruned.nodes} == {*seen["after"]} - {"more"}


def test_an_expert_with_no_tokens_is_greyed_out(browse):
    analysis = ss.analyze(MODELS / "moe_legacy.onnx")
    script = """
        const grey = () => [...state.pruned].map((node) => node.name);
        seen.flops = Number(byId("flops").title);
        type("nonzero_1", "0");
        seen.idle = grey();
        type("nonzero_1", "13");
        seen.verdict = texts("#verdict")[0];
        type("nonzero_1", "");
        type("batch", "0");
        seen.nothing = grey();
    """
    seen = browse(analysis, script, "#batch=2&seq=3")
    assert seen["flops"] == analysis.cost().at({"batch": 2, "seq": 3}).flops
    assert {*re.findall(r"experts\.\d", " ".join(seen["idle"]))} == {"experts.1"}
    assert "out of its bounds" in seen["verdict"]
    removed = ss.prune(ss.load(MODELS / "moe_legacy.onnx"), dims={"batch": 0}).nodes
    empty = {node.name for node in removed if node.reason in (EMPTY_RESULT, EMPTY_OPERAND)}
    assert empty and empty <= {*seen["nothing"]}


def test_the_page_evaluates_formulas_as_python_does(browse, tmp_path):
    texts = ["(a - b)//3", "(a - b) % 4", "a**3*b - 1", "min(a - 2, b)", "max(a, b, 2)"]
    texts += ["a if a > 1 and b != 2 or a == b else b"]
    dims = [*map(d.parse, texts), d.broadcast(d.symbol("a"), d.symbol("b"))]
    formulas = Formulas()
    rows = [formulas.add(dim) for dim in dims]
    points = [(a, b) for a in (0, 1, 2, 5, 2**40 + 1) for b in (0, 1, 2, 7)]
    script = f"""
        model.formulas = {json.dumps(formulas.rows)};
        seen.values = {json.dumps(points)}.map(([a, b]) => {{
          const sizes = new Sizes(new Map([["a", BigInt(a)], ["b", BigInt(b)]]));
          return {rows}.map((row) => String(sizes.of(row)));
        }});
    """
    assert browse(ss.analyze(written(tmp_path, SKIP)), script)["values"] == [
        [str(eval(text, {"a": a, "b": b})) for text in [*texts, "b if a == 1 else a"]]
        for a, b in points
    ]


def test_names_stay_text(browse, tmp_path):
    name = " ".join([*HOSTILE, "<!--<script>", "$title", "</noscript></title>"])
    analysis = ss.analyze(written(tmp_path, with_name(name), "<img src=x>.onnx"))
    script = """
        click(all("#tensors tr")[2]);
        seen.images = all("img").length;
        seen.texts = [texts("#dims label")[0], texts("#card td")[2], texts("h1")[0]];
    """
    spelt = repr(name)[1:-1]
    assert browse(analysis, script) == {"images": 0, "texts": [spelt, spelt, "<img src=x>.onnx"]}


TOUR = """
    const tour = (scope) => {
      openScope(scope);
      seen.most = Math.max(seen.most ?? 0, all(".box").length);
      seen.nodes = (seen.nodes ?? 0) + all(".box:not(.group):not(.port)").length;
      for (const child of scope.children) if (child.children) tour(child);
    };
    byId("auxiliary").click();
    tour(drawing.root);
"""


def test_bodies_are_drawn_as_scopes(browse):
    analysis = ss.analyze(MODELS / "scripted_legacy.onnx")
    nodes = [tensor.node for tensor in analysis.tensors if tensor.op not in (None, "Constant")]
    assert browse(analysis, TOUR)["nodes"] == len({*nodes})


def test_six_thousand_nodes_are_drawn_a_level_at_a_time(browse, tmp_path):
    """Half have scopes, and half have none."""
    model = parsed("g (float[n,8] t0) => (float[?,?] t6000) { t1 = Relu(t0) }")
    for n in range(2, 6001):
        name = f"/layer.{n // 300}/block.{n // 30}/Add_{n}" if n < 3000 else f"node_{n}"
        operands = [f"t{n - 1}", f"t{max(n - 7, 0)}"]
        model.graph.node.append(helper.make_node("Add", operands, [f"t{n}"], name))
    script = """
        seen.first = all(".box").length;
        seen.rows = all("#tensors tr").length;
        seen.selected = ["t2500", "t5999"].map((name) => {
          enter(byId("search"), name);
          click(all("#tensors tr")[0]);
          return [texts(".box.selected title")[0], all(".box").length < 150];
        });
        type("n", "0");
        seen.legend = texts("#legend")[0];
    """
    seen = browse(ss.analyze(written(tmp_path, model)), script)
    assert seen["first"] < 150 and seen["rows"] < 500 and "6,000 nodes" in seen["legend"]
    assert seen["selected"] == [["/layer.8/block.83/Add_2500", True], ["node_5999", True]]


@pytest.mark.published
def test_every_level_of_piper_is_small(browse, published):
    seen = browse(ss.analyze(published("piper")), TOUR)
    assert seen["most"] < 150 and seen["nodes"] > 3800
