"""Write the table of ops in docs/ops.md from the registries: `python tests/op_table.py`."""

import itertools
from pathlib import Path

import onnx

from symshape.ir.ops import OPS
from symshape.lower.support import native_ops

PAGE = Path(__file__).parent.parent / "docs" / "ops.md"
MARK = "<!-- Written by tests/op_table.py from here on. -->\n"
CONTRIB = "com.microsoft."


def heading_of(op):
    if op.startswith(CONTRIB) or op == "SimplifiedLayerNormalization":
        return "onnxruntime's (`com.microsoft`)"
    return "ONNX" if onnx.defs.has(op) else "symshape's own"


def with_table(page):
    lines, native = [], native_ops()
    ops = sorted(OPS, key=lambda op: (heading_of(op), op.removeprefix(CONTRIB).lower()))
    for heading, group in itertools.groupby(ops, heading_of):
        rows = [
            f"| {op.removeprefix(CONTRIB)} | {'yes' * (op in native)} | {OPS[op].empty.text} |"
            for op in group
        ]
        lines += ["", f"### {heading}: {len(rows)} ops", ""]
        lines += ["| Op | Native | With an empty operand |", "|---|---|---|", *rows]
    return page.partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text()))
