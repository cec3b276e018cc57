"""A user's own op in array code: calling it, and its gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from symshape.base.errors import Error
from symshape.dsl import calls
from symshape.dsl.draft import Draft
from symshape.dsl.operands import lift
from symshape.dsl.value import Value
from symshape.ir import graph as ir
from symshape.ir.types import Tensor, TensorType
from symshape.rewriting.gradients.registry import Step
from symshape.rewriting.writer import Writer

Function = Callable[..., Any]
Attributes = Mapping[str, Any]


def array_function(
    op: str, count_results: Callable[[Sequence[TensorType | None], Attributes], int]
) -> Function:
    def call(*operands: Any, **attributes: Any) -> Value | tuple[Value, ...]:
        """Add the op to the graph of its operands. Its attributes are keywords."""
        values = [None if x is None else lift(x) for x in operands]
        attrs = {k: Tensor.of(x) if isinstance(x, np.ndarray) else x for k, x in attributes.items()}
        types = [None if x is None else TensorType(x._dtype, x._shape) for x in values]
        found = calls.results(count_results(types, attrs), op, *values, **attrs)
        return found[0] if len(found) == 1 else found

    call.__name__ = op
    return calls.as_one_call(call)


def pull_back(
    bind: Callable[[Attributes], Function],
    step: Step,
    _: ir.Value,
    /,
    *operands: ir.Value | None,
    **attrs: Any,
) -> list[ir.Value | None]:
    """A gradient rule that runs the user's function, which `bind` gives for some attributes."""
    subject, results = f"the gradient of {step.origin}", step.node.outputs
    with calls.writing(cast(Writer[Draft], step)):
        grads = [calls.wrapped(step.totals.get(y) or step.zeros(y)) for y in results]
        given: list[Any] = [
            tuple(xs) if len(xs) > 1 else xs[0] for xs in (grads, [*map(calls.wrapped, results)])
        ]
        given += (x and calls.wrapped(x) for x in operands)
        with calls.users_code(subject):
            found = bind(attrs)(*given)
            listed = found if isinstance(found, list | tuple) else [found]
            parts = [None if part is None else calls.unwrapped(lift(part)) for part in listed]
    if len(parts) != len(operands):
        raise Error(f"{subject} gave {len(parts)} values for {len(operands)} operands")
    for operand, part in zip(operands, parts, strict=True):
        if operand and part and not step.same_shape(part, operand):
            raise Error(f"{subject} gave {part.type} for the operand {operand.type}")
    return parts
