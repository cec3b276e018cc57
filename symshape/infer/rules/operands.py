"""What the rules of several families ask of their operands."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from symshape.infer import contents
from symshape.infer.site import RULES, Results, Site
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.ops import OPS
from symshape.ir.types import TensorType


def require_dims(
    site: Site, x: TensorType | None, what: str, *dims: Dim | None, reason: str = ""
) -> None:
    """An operand, if it is given, must have these dims. None leaves an axis free."""
    if x is None or x.shape is None:
        return
    site.ranked(x, what, len(dims))
    for axis, dim in enumerate(dims):
        if dim is not None:
            site.same((x, axis), dim, reason or f"{what} must fit the other operands")


def require_one_of(site: Site, x: TensorType, axis: int, what: str, *sizes: Dim) -> None:
    fits = d.any_of(d.eq(x.dims[axis], size) for size in sizes)
    site.require(fits, f"{what} must fit the other operands", (x, axis), sizes[0])


def divided(site: Site, x: TensorType, axis: int, parts: Dim, what: str) -> Dim:
    """The size of each of the equal parts of an axis. `what` names the parts."""
    site.require(d.ge(parts, 1), f"{what} must be positive", parts)
    site.require(d.eq(d.mod(x.dims[axis], parts), 0), f"{what} must divide it", (x, axis), parts)
    return site.facts.simplify(d.floordiv(x.dims[axis], parts))


def like(site: Site, op: str, *operands: TensorType | None, **attrs: Any) -> Results:
    """The results and the requirements of another op, which ignores attributes that it lacks."""
    own = {key: value for key, value in attrs.items() if key in OPS[op].attributes}
    return RULES[op].function(replace(site, op=op), *operands, **OPS[op].complete(own))


def same_shape(site: Site, x: TensorType, *_: TensorType | None, **__: Any) -> Results:
    return x


def stated_sizes(site: Site, x: TensorType, count: int, start: int = 0) -> list[Dim]:
    """Elements `start` to `count` of an operand, as sizes. Nodes that read one share it."""
    known = site.elements(x) if contents.is_small(x.shape) else [None] * count
    for size in known[start:]:
        site.require(size is None or d.ge(size, 0), "a size must not be negative", size)
    return [site.size_in(x, i) if known[i] is None else known[i] for i in range(start, count)]
