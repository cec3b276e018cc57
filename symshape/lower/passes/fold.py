"""Constant folding, and shape arithmetic turned into formulas."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symshape.infer.rewriter import Replacement, Rewriter, rewrite
from symshape.infer.writer import Writer
from symshape.ir import limits
from symshape.ir.errors import Error
from symshape.ir.graph import Dims, Graph, Node, Value
from symshape.ir.ops import OPS
from symshape.ir.types import NUMPY_DTYPES, Tensor, bits_of, is_float
from symshape.runtime.kernels import KERNELS

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def fold(graph: Graph) -> Graph:
    """Compute now what depends on no input's data."""
    return rewrite(graph, _fold)


def _fold(w: Writer[Rewriter], node: Node) -> Replacement:
    if node.op in ("Constant", "Sizes") or node.op not in OPS or node.binds:
        return None
    if node.op == "If":
        return _taken_branch(w, node)
    if node.bodies or OPS[node.op].random:
        return None
    if node.op == "Identity":
        return node.inputs[0]
    if any(value.shape is None or value.dtype not in NUMPY_DTYPES for value in node.outputs):
        return None
    return _from_contents(w, node) or _from_constants(w, node) or _with_known_shape(w, node)


def _taken_branch(w: Writer[Rewriter], node: Node) -> Replacement:
    assert node.inputs[0] is not None
    known = node.inputs[0].tensor.contents
    truth = None if known is None or known.item() is None else w.facts.decide(known.item())
    if truth is None:
        return None
    return w.builder.inline(node.bodies["then_branch" if truth else "else_branch"])


def _from_contents(w: Writer[Rewriter], node: Node) -> Replacement:
    results = []
    for value in node.outputs:
        known = value.tensor.contents
        elements = [None] if known is None else known.ravel().tolist()
        if all(isinstance(element, int | float) for element in elements):
            results.append(w.constant(known, value.dtype))
        elif is_float(value.dtype) or any(element is None for element in elements):
            return None
        else:
            results.append(w.Sizes(values=Dims(elements), shape=value.dims, dtype=value.dtype))
    return results


def _bytes(value: Value) -> int:
    return int(math.prod(value.dims)) * bits_of(value.dtype) // 8


def _from_constants(w: Writer[Rewriter], node: Node) -> Replacement:
    given = [value for value in node.inputs if value is not None]
    if not given or node.op not in KERNELS or node.op in ("ConstantOfShape", "Expand"):
        return None
    if any(getattr(value.type, "constant", None) is None for value in given):
        return None
    if any(value.dtype not in NUMPY_DTYPES for value in given):
        return None
    if not all(isinstance(dim, int) for value in node.outputs for dim in value.dims):
        return None
    if sum(map(_bytes, node.outputs)) > sum(map(_bytes, given)) + limits.FOLDED_BYTES:
        return None
    kernel = KERNELS[node.op]
    attrs = {key: x.array if isinstance(x, Tensor) else x for key, x in node.attrs.items()}
    if kernel.counts_results:
        attrs["results"] = len(node.outputs)
    try:
        arrays = [value and value.type.constant.read() for value in node.inputs]  # type: ignore[union-attr]
        with np.errstate(all="ignore"):
            found: Any = kernel.call(*arrays, **attrs)
    except (Error, ValueError, IndexError):  # left for the run to report, should it get there
        return None
    results = found if isinstance(found, tuple) else (found,)
    return [w.constant(array) for array in results[: len(node.outputs)]]


def _with_known_shape(w: Writer[Rewriter], node: Node) -> Replacement:
    """An operand that only says what shape the result has gives way to that shape."""
    x, result = node.operand(0), node.output
    if node.op == "ConstantOfShape":
        value = node.attrs["value"]
        return w.fill(result.dims, 0 if value is None else value.array.item(), result.dtype)
    if x is None:
        return None
    if node.op in ("Cast", "CastLike"):
        return None if node.op == "Cast" and x.dtype != result.dtype else w.cast(x, result.dtype)
    if node.op in (*_RESHAPES, "Expand", "Conform") and x.shape == result.dims:
        return x
    target = node.operand(1)
    stated = target and target.tensor.contents
    # With a -1, the formula may know more than the sizes of an empty operand can tell.
    if node.op == "Reshape" and (stated is None or tuple(stated.flat) != result.dims):
        return w.reshape(x, result.dims)
    return None
