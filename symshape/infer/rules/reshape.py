"""Reshape, where a 0 may copy a dim and a -1 is inferred."""

from __future__ import annotations

from collections.abc import Sequence

from symshape.infer import contents
from symshape.infer.site import Results, Site, rule
from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.types import TensorType


@rule("Reshape", tracks_contents=True)
def reshape(site: Site, x: TensorType, shape: TensorType, *, allowzero: int) -> Results:
    counted = x.shape is not None or x.count is not None
    if not contents.is_small(shape.shape):
        return TensorType(x.dtype, None, x.size if counted else None)
    site.ranked(shape, "the shape", 1)
    target = site.elements(shape)
    if target.count(-1) > 1:
        site.fail("only one size may be -1")
    for size in target:
        if size is not None and size != -1:
            site.require(d.ge(size, 0 if -1 in target else -1), "a size must not be negative", size)
    dims = [_copied(site, x, size, axis, allowzero) for axis, size in enumerate(target)]
    # Each of these is, or at some sizes may be, the one to infer.
    holes = [i for i, dim in enumerate(dims) if dim is None or not site.facts.proves(d.ge(dim, 0))]
    if len(holes) > 1 or (holes and not counted):
        return tuple(None if axis in holes else dim for axis, dim in enumerate(dims))
    if holes:
        (hole,) = holes
        others = [dim for axis, dim in enumerate(dims) if axis != hole]
        dims[hole] = _inferred(site, x, others, dims[hole], allowzero)
        if dims[hole] is None:
            return tuple(dims)
    if counted and target.count(-1) == 0:
        site.same(x.size, d.prod(dims), "the element counts must be equal")
    return contents.reshaped(x, tuple(map(site.facts.simplify, dims)))


def _copied(site: Site, x: TensorType, size: Dim | None, axis: int, allowzero: int) -> Dim | None:
    if size is None or allowzero or site.facts.proves(d.ne(size, 0)):
        return size
    if x.shape is None:
        return None
    if axis >= x.rank:
        site.require(d.ne(size, 0), f"a 0 copies axis {axis}, which the operand lacks", size)
        return size
    return site.facts.simplify(d.select(d.eq(size, 0), x.dims[axis], size))


def _inferred(
    site: Site, x: TensorType, others: Sequence[Dim], given: Dim | None, allowzero: int
) -> Dim | None:
    """The one open dim. `given` is -1, a formula that may be -1, or None for unknown."""
    if given != -1:
        if not site.facts.proves(d.ge(d.prod(others), 1)):
            return None  # beside a 0 the count does not fix it
        return d.floordiv(x.size, d.prod(others))
    if not allowzero:
        for dim in others:
            site.require(d.ge(dim, 1), "beside a -1, every size must be at least 1", dim)
    top = list(map(site.facts.simplify, [x.size] if x.shape is None else x.dims))
    bottom: list[Dim] = []
    for dim in map(site.facts.simplify, others):
        if dim in top:  # cancelled even where it is 0
            top.remove(dim)
        else:
            bottom.append(dim)
    count, divisor = d.prod(top), d.prod(bottom)
    if (quotient := d.divide_exactly(count, divisor)) is not None:
        return quotient
    site.require(d.ge(divisor, 1), "a -1 cannot be inferred beside a 0", divisor)
    divides = d.eq(d.mod(count, divisor), 0)
    site.require(divides, "the other sizes must divide the element count", x.size, d.prod(others))
    return d.floordiv(count, divisor)
