"""Model-local functions, sized up before any is inlined."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import onnx

from symshape.base import limits
from symshape.base.errors import Error, LimitError
from symshape.formats.onnx.names import domain_of, text_of

Key: TypeAlias = tuple[str, str, str]  # domain, name and overload


def functions_of(model: onnx.ModelProto) -> dict[Key, onnx.FunctionProto]:
    """An `Error` if inlining would never end, or would give too many nodes."""
    functions = {(domain_of(f.domain), f.name, f.overload): f for f in model.functions}
    sizes: dict[Key, int] = {}

    def count(nodes: Sequence[onnx.NodeProto], callers: tuple[Key, ...]) -> int:
        total = len(nodes)
        for node in nodes:
            total += sum(count(x.g.node, callers) for x in node.attribute if x.HasField("g"))
            key = domain_of(node.domain), node.op_type, node.overload
            if key in callers:
                raise Error(f"the function {text_of(node.op_type)!r} calls itself")
            if key in functions and key not in sizes:
                if len(callers) >= limits.NESTING:
                    raise LimitError(f"functions are nested past the limit of {limits.NESTING}")
                sizes[key] = count(functions[key].node, (*callers, key))
            total += sizes.get(key, 0)
        return total

    if functions and count(model.graph.node, ()) > limits.NODES:
        raise LimitError(
            f"its functions give the model more than the limit of {limits.NODES} nodes"
        )
    return functions
