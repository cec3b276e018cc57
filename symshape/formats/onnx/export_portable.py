"""Forms that give our results in onnxruntime too, which lacks some dtypes and some empty cases."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from symshape.base.errors import Notice
from symshape.formats.onnx.downgrade import INSTALLED_OPSET, schema_of, type_name
from symshape.ir.dtypes import DType
from symshape.ir.graph import Node, Value
from symshape.ir.operands import reduced_axes
from symshape.ir.ops import OPS, Trait
from symshape.ir.ops.registry import slot_at
from symshape.ir.types import Shape, TensorType
from symshape.rewriting.decompositions import expand
from symshape.rewriting.formulas import mean, widened
from symshape.rewriting.rewriter import Replacement, Rewriter
from symshape.rewriting.writer import Writer
from symshape.symbolic import dims as d

W: TypeAlias = Writer[Rewriter]

_REDUCTIONS = " ".join(name for name, op in OPS.items() if Trait.REDUCTION in op.traits)
_MOVES = "Where Trilu NonZero Unique OneHot DepthToSpace SpaceToDepth Col2Im"
# The ops that ONNX defines for a dtype, and for which onnxruntime 1.32 has no CPU kernel.
_LACKING = {
    dtype: frozenset(ops.split())
    for dtype, ops in {
        "float64": "Acos Acosh Asin Asinh Atan Atanh Cosh Sinh Tan Erf Gelu Elu Selu HardSigmoid "
        "HardSwish Mish LeakyRelu PRelu ThresholdedRelu Softplus Softsign Mean Hardmax Det Conv "
        "ConvTranspose AveragePool LpPool GlobalAveragePool GlobalLpPool GlobalMaxPool Resize "
        "InstanceNormalization GroupNormalization MeanVarianceNormalization LRN RNN Col2Im",
        "bool": "Where ReduceMax ReduceMin Unique",
        "int8": "Einsum Pow Trilu NonZero",
        "uint8": "Einsum Pow Trilu Unique",
        "int16": f"ArgMax ArgMin Clip Einsum Max Min Pad Pow Relu {_MOVES}",
        "uint16": f"ArgMax ArgMin Clip Einsum Max Min Pad Pow TopK {_MOVES}",
        "int32": "Unique",
        "uint32": f"ArgMax ArgMin CumSum Einsum Pow TopK Trilu NonZero Unique {_REDUCTIONS}",
        "int64": "Relu",
        "uint64": "CumSum Einsum Pow Trilu NonZero Where ReduceSum ReduceProd",
    }.items()
}
_FORMULAS: dict[str, Callable[[W, Value], Value]] = {
    "Relu": lambda w, x: w.Max(x, 0),
    "Tan": lambda w, x: w.Div(w.Sin(x), w.Cos(x)),
    "Cosh": lambda w, x: w.Mul(w.Add(w.Exp(x), w.Exp(w.Neg(x))), 0.5),
    "Sinh": lambda w, x: w.Mul(w.Sub(w.Expm1(x), w.Expm1(w.Neg(x))), 0.5),
    "Softplus": lambda w, x: w.Add(w.Max(x, 0), w.Log1p(w.Exp(w.Neg(w.Abs(x))))),
}


def supported_dtype(w: W, node: Node) -> Replacement:
    """The node's work in other ops or another dtype, if there is no kernel for its own."""
    x = node.operand(node.op == "Where")
    if x is None or x.dtype not in _LACKING or not _lacks(node, x):
        return None
    if node.op in _FORMULAS:
        return _FORMULAS[node.op](w, x)
    if x.dtype.is_float and (expanded := expand(w, node)):
        return expanded
    other = "float32" if x.dtype.is_float else "int64"
    if other == x.dtype:
        return None
    if x.dtype == "float64":
        message = f"{node.op} is saved to work in float32, as onnxruntime has none for float64"
        warnings.warn(message, Notice, stacklevel=2)
    slots = [slot_at(OPS[node.op].operands, index) for index in range(len(node.inputs))]
    operands = [
        value and (w.Cast(value, to=other) if value.dtype == x.dtype != slot.dtype else value)
        for value, slot in zip(node.inputs, slots, strict=True)
    ]
    # Built by hand, so that a size that data decides keeps its symbol.
    results = tuple(
        Value(
            "", TensorType(other if v.dtype == x.dtype and _follows(node, i) else v.dtype, v.shape)
        )
        for i, v in enumerate(node.outputs)
    )
    w.builder.graph.nodes.append(replace(node, inputs=tuple(operands), outputs=results, binds=()))
    if node.op in ("ReduceMax", "ReduceMin"):  # over nothing, they give the wider dtype's limit
        limit = int(OPS[node.op].empty.identity(x.dtype))
        results = w.results(1, "Max" if node.op == "ReduceMax" else "Min", results[0], limit)
    return [w.cast(new, old.dtype) for new, old in zip(results, node.outputs, strict=True)]


def _follows(node: Node, index: int) -> bool:
    """Whether a result's dtype comes from an operand."""
    return not DType(slot_at(OPS[node.op].results, index).dtype).is_builtin


def _lacks(node: Node, x: Value) -> bool:
    if node.op in _LACKING[x.dtype]:
        return True
    schema = schema_of(node.op, INSTALLED_OPSET)
    if schema is None or not isinstance(x.type, TensorType) or node.bodies:
        return False
    taken = schema.inputs[node.op == "Where"].types
    return type_name(x.type) not in taken and not x.dtype.is_float and "tensor(int64)" in taken


def guard_empty(w: W, node: Node) -> Replacement:
    """A form that is also right where an axis turns out to be empty."""
    x = node.operand(0)
    if x is None or node.binds or any(v.shape is None for v in (*node.reads(), *node.outputs)):
        return None

    def may_be_empty(dims: Shape) -> bool:
        return not w.facts.proves(d.all_of(d.ge(dim, 1) for dim in dims))

    if node.op == "Expand" and 0 in node.output.dims:  # its optimiser takes 1 to 0 for a no-op
        return w.fill(node.output.dims, 0, x.dtype)
    if node.op == "Einsum" and any(may_be_empty(v.dims) for v in node.reads()):  # it would crash
        result = w.Einsum(*(_at_least_one(w, v, 0) for v in node.reads()), **node.attrs)
        dims = list(node.output.dims)
        return w.Slice(result, [0] * len(dims), dims) if may_be_empty(node.output.dims) else result
    if not x.dtype.is_float:
        return None
    if node.op == "ReduceMean":  # it would give 0
        return expand(w, node) if may_be_empty(_reduced(node, x)) else None
    if node.op in ("LayerNormalization", "RMSNormalization"):
        return expand(w, node) if may_be_empty(x.dims[node.attrs["axis"] :]) else None
    if node.op == "GroupNormalization" and may_be_empty(x.dims):
        return expand(w, node)
    if node.op == "GlobalAveragePool" and may_be_empty(x.dims[1:]):
        return w.cast(mean(w, widened(w, x), range(2, len(x.dims))), x.dtype)
    if node.op == "GridSample" and may_be_empty(x.dims[2:]):
        return w.GridSample(_at_least_one(w, x, 2), node.inputs[1], **node.attrs)
    return None


def _at_least_one(w: W, x: Value, first: int) -> Value:
    """`x`, with a zero added to each empty axis from `first` on."""
    missing = [w.facts.simplify(d.select(d.eq(dim, 0), 1, 0)) for dim in x.dims[first:]]
    return w.Pad(x, [*[0] * (len(x.dims) + first), *missing]) if set(missing) - {0} else x


def _reduced(node: Node, x: Value) -> Shape:
    return tuple(x.dims[axis] for axis in reduced_axes(node) or ())
