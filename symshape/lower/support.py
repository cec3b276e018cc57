"""Which nodes the fused back ends compile, and what part each plays in a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from symshape.infer.composites import COMPOSITES
from symshape.infer.composites.reduce import reduced_axes
from symshape.infer.composites.registry import elements, integers
from symshape.ir.graph import Node, Value
from symshape.ir.types import is_float, is_integer
from symshape.lower.loops.build import COMBINERS
from symshape.lower.loops.elements import ELEMENTS, REDUCERS, operands
from symshape.lower.loops.scalars import C_TYPES, FORMULAS, formula
from symshape.lower.passes.products import REWRITTEN_OPS

_MOST_PARTS = 12  # a Concat or a Sizes is a chain of selects


class Role(Enum):
    VIEW = auto()  # index arithmetic only, so every reader gets its own copy
    MAP = auto()
    REDUCE = auto()
    PRODUCT = auto()
    SCATTER = auto()


@dataclass(frozen=True)
class Target:
    """What a back end's kernels can do."""

    dtypes: frozenset[str]
    products: bool  # whether it has a matrix product of its own, to fuse other work into


NATIVE = Target(frozenset(C_TYPES) - {"float16"}, products=True)

_ROLES = {
    **dict.fromkeys([*FORMULAS, *ELEMENTS, "Relu", "IsInf"], Role.MAP),
    **dict.fromkeys(("Constant", "Fill", "Sizes", "Range", "Reshape", "Transpose"), Role.VIEW),
    **dict.fromkeys(("Expand", "Slice", "Windows", "Conform"), Role.VIEW),
    **dict.fromkeys(REDUCERS, Role.REDUCE),
    **dict.fromkeys(("ScatterElements", "ScatterND"), Role.SCATTER),
    "MatMul": Role.PRODUCT,
}
del _ROLES["Fmod"], _ROLES["Identity"]  # scalar formulas only
# Operands that say how to index. They must be known, and are never loaded.
_STATIC = {
    **dict.fromkeys(("Reshape", "Expand", *REDUCERS), (1,)),
    "Range": (0, 1, 2),
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
}


def native_ops() -> frozenset[str]:
    """The ops that run in generated code, at least in their common forms."""
    return frozenset({*_ROLES, *COMPOSITES, *REWRITTEN_OPS})


def data_operands(node: Node) -> list[Value]:
    static = _STATIC.get(node.op, ())
    return [value for i, value in enumerate(node.inputs) if value is not None and i not in static]


def role(node: Node, target: Target) -> Role | None:
    """None for a node that its NumPy kernel has to run."""
    if node.op not in _ROLES or node.binds:
        return None
    values = [*operands(node), *node.outputs]
    if any(value.shape is None or value.dtype not in target.dtypes for value in values):
        return None
    static = (node.operand(position) for position in _STATIC.get(node.op, ()))
    if any(value is not None and elements(value) is None for value in static):
        return None
    if (
        node.op in FORMULAS
        and formula(node.op, operands(node)[-1 if node.op == "Where" else 0].dtype) is None
    ):
        return None
    if node.op == "MatMul" and not target.products:
        return None
    return _ROLES[node.op] if _LIMITS.get(node.op, bool)(node) else None


def _numbers(node: Node, *positions: int) -> bool:
    return all(x is None or integers(x) is not None for x in map(node.operand, positions))


def _safe_divisor(node: Node) -> bool:
    """Integer division can trap, so the divisor must be known not to."""
    divisor = operands(node)[1]
    known = integers(divisor) if is_integer(divisor.dtype) else None
    return is_float(divisor.dtype) or (known is not None and len(known) == 1 and known[0] > 0)


_LIMITS: dict[str, Callable[[Node], bool]] = {
    "Constant": lambda node: node.output.tensor.size == 1,
    "Sizes": lambda node: 0 < len(node.attrs["values"]) <= _MOST_PARTS,
    "Concat": lambda node: len(node.inputs) <= _MOST_PARTS,
    "Range": lambda node: is_integer(node.output.dtype),
    "Slice": lambda node: _numbers(node, 3, 4),
    "Pad": lambda node: (
        node.attrs["mode"] == "constant"
        and _numbers(node, 3)
        and all(x.tensor.size == 1 for x in data_operands(node)[1:])
    ),
    "MatMul": lambda node: all(x.dtype == "float32" and len(x.dims) > 1 for x in operands(node)),
    **dict.fromkeys(("Div", "Mod"), _safe_divisor),
    **dict.fromkeys(REDUCERS, lambda node: reduced_axes(node) is not None),
    "GatherND": lambda node: isinstance(operands(node)[1].dims[-1], int),
    "ScatterND": lambda node: _LIMITS["GatherND"](node) and _LIMITS["ScatterElements"](node),
    "ScatterElements": lambda node: node.attrs["reduction"] in COMBINERS,
}
