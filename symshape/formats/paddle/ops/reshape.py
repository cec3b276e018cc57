"""Reshape, where a 0 copies a dim if the operand has elements, and is a real 0 if it has none.

So `[0, 0, 2, 4]` turns `[n, t, 8]` into `[n if t > 0 else 0, t if n > 0 else 0, 2, 4]`. A few such
reshapes are followed exactly. Attention has four to a layer, and the conditions would nest without
end: there a 0 copies, and a run refuses the empty inputs for which Paddle's does not.
"""

from __future__ import annotations

from functools import reduce

from symshape.formats.paddle.op_writer import OpInput, OpWriter, translates
from symshape.ir.graph import Value
from symshape.symbolic import dims as d

MOST_FOLLOWED = 3


@translates("reshape")
def reshape(w: OpWriter, x: Value, shape: OpInput) -> Value:
    target = w.vector(shape)
    known = target.tensor.contents
    stated = [None] * w.length(target) if known is None else known.tolist()
    copying = [axis for axis, size in enumerate(stated[: len(x.dims)]) if _may_copy(w, x, size)]
    w.builder.doubtful_reshapes += any(stated[i] == 0 and _may_be_empty(w, x, i) for i in copying)
    if copying:
        sizes = [w.item(target, axis) for axis in range(len(stated))]
        for axis in copying:
            sizes[axis] = _copied(w, x, axis, sizes[axis])
        target = w.vector(sizes)
    return w.Reshape(x, target, allowzero=int(0 in (w.numbers(target) or [0])))


def _may_copy(w: OpWriter, x: Value, size: d.Dim | None) -> bool:
    if isinstance(size, int):
        return size == 0 and 0 not in x.dims
    if size is None:
        return True
    filled = w.facts.given(d.all_of(d.ge(dim, 1) for dim in x.dims))
    return not filled.impossible and not filled.proves(d.ne(size, 0))


def _may_be_empty(w: OpWriter, x: Value, but: int) -> list[int]:
    return [i for i, dim in enumerate(x.dims) if i != but and not w.facts.proves(d.ge(dim, 1))]


def _copied(w: OpWriter, x: Value, axis: int, size: Value) -> Value:
    own, others, is_zero = w.size(x, axis), _may_be_empty(w, x, axis), w.numbers(size) == [0]
    if is_zero and not (others and w.builder.follows_empty_reshapes):
        filled = d.all_of(d.ge(x.dims[other], 1) for other in others)
        agrees = d.any_of([filled, d.eq(x.dims[axis], 0)])
        w.rely_on(agrees, "in Paddle's reshape a 0 copies a dim only if the tensor has elements")
        return own
    conditions = [w.Greater(w.size(x, other), 0) for other in others]
    return w.Where(reduce(w.And, conditions + [w.Equal(size, 0)] * (not is_zero)), own, size)
