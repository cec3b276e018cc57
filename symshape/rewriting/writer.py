"""Writing nodes as formulas: `w.Mul(x, w.Sigmoid(x))`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from symshape.infer.builder import Builder
from symshape.ir.dtypes import DTYPES, DType
from symshape.ir.graph import Dims, Value
from symshape.ir.operands import elements
from symshape.ir.ops import OPS
from symshape.ir.ops.registry import slot_at
from symshape.ir.requirements import Origin
from symshape.ir.types import Tensor
from symshape.symbolic.dims import Dim
from symshape.symbolic.facts import Facts

Owner = TypeVar("Owner", bound=Builder, covariant=True)


class Writer(Generic[Owner]):
    """Adds nodes that all stem from one origin. Each op is a method, with attributes as keywords.

    In place of an operand, a number or a dim is a scalar of the dtype that the op expects there,
    and a list or tuple of dims is an int64 vector.
    """

    def __init__(self, builder: Owner, origin: Origin) -> None:
        self.builder = builder
        self.origin = origin

    @property
    def facts(self) -> Facts:
        return self.builder.facts

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op not in OPS:
            raise AttributeError(op)
        return lambda *operands, **attrs: self.results(1, op, *operands, **attrs)[0]

    def results(self, count: int, op: str, /, *operands: Any, **attrs: Any) -> tuple[Value, ...]:
        """Add a node with `count` results."""
        wanted = [slot_at(OPS[op].operands, index).dtype for index in range(len(operands))]
        given = {w: x.dtype for w, x in zip(wanted, operands, strict=True) if isinstance(x, Value)}
        fallback = next(iter(given.values()), "int64")

        def lift(operand: Any, dtype: str) -> Value | None:
            if operand is None or isinstance(operand, Value):
                return operand
            if isinstance(operand, list | tuple):
                return self.sizes(operand)
            default = "int64" if dtype in "IJ" else fallback
            return self.scalar(operand, dtype if dtype in DTYPES else given.get(dtype, default))

        inputs = list(map(lift, operands, wanted))
        return self.builder.add(op, inputs, attrs, self.origin, [""] * count).outputs

    def constant(self, elements: Any, dtype: str | None = None) -> Value:
        return self.Constant(value=Tensor.of(elements, dtype))

    def scalar(self, value: Dim | float, dtype: str) -> Value:
        if isinstance(value, int | float | np.number):
            with np.errstate(over="ignore"):
                return self.constant(value, dtype)
        if DType(dtype).is_float:
            return self.Cast(self.scalar(value, "int64"), to=dtype)
        return self.Sizes(values=Dims([value]), shape=(), dtype=dtype)

    def sizes(self, dims: Sequence[Dim]) -> Value:
        if all(isinstance(dim, int) for dim in dims):
            return self.constant(dims, "int64")
        return self.Sizes(values=Dims(dims), shape=(len(dims),))

    def positions(self, count: Dim) -> Value:
        """0, 1 and so on, along an axis of this size."""
        limit = self.scalar(count, "int64")
        if elements(limit) is None:
            limit = self.Size(self.fill((count,), 0, "bool"))  # a number may wrap, but no size does
        return self.Range(0, limit, 1)

    def fill(self, shape: Sequence[Dim], value: float, dtype: str) -> Value:
        return self.Fill(shape=Dims(shape), value=value, dtype=dtype)

    def reshape(self, x: Value, shape: Sequence[Dim]) -> Value:
        """Reshape to these very dims: no 0 copies and no -1 is inferred."""
        return x if x.shape == tuple(shape) else self.Reshape(x, list(shape), allowzero=1)

    def cast(self, x: Value, dtype: str) -> Value:
        return x if x.dtype == dtype else self.Cast(x, to=dtype)

    def slice(self, x: Value, axis: int, start: Dim, end: Dim, step: int = 1) -> Value:
        return self.Slice(x, [start], [end], [axis], [step])
