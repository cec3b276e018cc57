"""`symshape prune`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from symshape._files import load, save
from symshape._prune import prune
from symshape.dsl.graph import unwrap
from symshape.ir.graph import Graph
from symshape.ir.wording import counted, section


def pruned(model: Path, sizes: dict[str, Any], target: Path) -> tuple[dict[str, Any], str]:
    """Write the pruned model, and say what changed, as JSON data and as text."""
    graph = load(model)
    result = prune(graph, **sizes)
    save(result, target)
    before, after = unwrap(graph), unwrap(result)
    inputs = {value.name: str(value.declared or value.type) for value in after.inputs}
    outputs = {name: str(v.type) for name, v in zip(after.output_names, after.outputs, strict=True)}
    removed = [value.name for value in before.inputs if value.name not in inputs]
    data = {
        "nodes_before": _work(before),
        "nodes_after": _work(after),
        "inputs": inputs,
        "outputs": outputs,
        "removed_inputs": removed,
    }
    lines = [
        f"Wrote {target}: {counted(_work(after), 'node')}, from {_work(before):,}",
        *section("Inputs", inputs.items()),
        *section("Inputs that are gone", ((name,) for name in removed)),
        *section("Outputs", outputs.items()),
    ]
    return data, "\n".join(lines)


def _work(graph: Graph) -> int:
    return sum(node.op != "Constant" for node in graph.walk())
