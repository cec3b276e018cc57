"""Ops that move elements without looking at them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from symshape.base import limits
from symshape.formats.paddle.op_writer import OpInput, OpWriter, translates
from symshape.ir.graph import Value
from symshape.symbolic import dims as d


@translates("0.combine")
def combine(w: OpWriter, *parts: Value) -> list[Value]:
    return list(parts)


@translates("0.split")
def take_apart(w: OpWriter, parts: list[Value]) -> tuple[Value, ...]:
    return tuple(parts)


@translates("flatten")
def flatten(w: OpWriter, x: Value, *, start_axis: int, stop_axis: int) -> Value:
    if not x.dims:
        return w.flat(x)
    start, stop = w.axis(start_axis, x), w.axis(stop_axis, x) + 1
    if (start, stop) == (1, len(x.dims)):
        return w.Flatten(x)
    sizes = [w.size(x, axis) for axis in range(len(x.dims))]
    merged = [*sizes[:start], reduce(w.Mul, sizes[start:stop]), *sizes[stop:]]
    return w.Reshape(x, w.vector(merged), allowzero=1)


@translates("squeeze")
def squeeze(w: OpWriter, x: Value, axes: OpInput) -> Value:
    """An axis whose size is not 1 stays. One of dynamic size goes if Paddle's result lacks it."""
    listed = {w.axis(axis, x) for axis in w.integers(axes, "an axis")} or range(len(x.dims))
    sure = [axis for axis in listed if x.dims and x.dims[axis] == 1]
    possible = [axis for axis in listed if x.dims and not w.facts.proves(d.ne(x.dims[axis], 1))]
    gone = possible if len(w.stated[0].shape or ()) == len(x.dims) - len(possible) else sure
    stays = d.all_of(d.ne(x.dims[axis], 1) for axis in possible if axis not in gone)
    w.rely_on(stays, "Paddle's squeeze would remove this axis too, and change the rank")
    return w.Squeeze(x, sorted(gone)) if gone else x


@translates("unsqueeze")
def unsqueeze(w: OpWriter, x: Value, axes: OpInput) -> Value:
    """The axes go in one after the other."""
    is_new = [False] * len(x.dims)
    for added, axis in enumerate(w.integers(axes, "an axis"), start=1):
        is_new.insert(w.axis(axis, x, added), True)
    return w.Unsqueeze(x, [axis for axis, new in enumerate(is_new) if new]) if any(is_new) else x


@translates("transpose")
def transpose(w: OpWriter, x: Value, *, perm: Sequence[int]) -> Value:
    return w.Transpose(x, perm=[w.axis(axis, x) for axis in perm]) if x.dims else x


@translates("concat")
def concat(w: OpWriter, parts: list[Value], axis: Value) -> Value:
    (along,) = w.integers(axis, "an axis")
    return w.Concat(*parts, axis=along)


@translates("stack")
def stack(w: OpWriter, parts: list[Value], *, axis: int) -> Value:
    return w.Concat(*(w.Unsqueeze(part, [axis]) for part in parts), axis=axis)


def _parts(w: OpWriter, x: Value, axis: int, sizes: Sequence[Value | int]) -> list[Value]:
    return list(w.results(len(sizes), "Split", x, w.vector(sizes), axis=axis))


def _count(w: OpWriter, count: int) -> int:
    return count if count <= limits.OUTPUTS else w.refuse(f"a split into {count} parts")


@translates("split")
def split(w: OpWriter, x: Value, sections: OpInput, axis: Value) -> list[Value]:
    (along,), given = w.integers(axis, "an axis"), w.vector(sections)
    sizes = [w.item(given, index) for index in range(_count(w, w.length(given)))]
    for index, size in enumerate(sizes):
        if w.numbers(size) == [-1]:  # the rest
            sizes[index] = reduce(w.Sub, sizes[:index] + sizes[index + 1 :], w.size(x, along))
    return _parts(w, x, along, sizes)


@translates("split_with_num")
def split_with_num(w: OpWriter, x: Value, axis: Value, *, num: int) -> list[Value]:
    (along,) = w.integers(axis, "an axis")
    return _parts(w, x, along, [w.Div(w.size(x, along), num)] * _count(w, num))


@translates("unbind unstack")
def unbind(w: OpWriter, x: Value, *, axis: int, num: int = 0) -> list[Value]:
    count = _count(w, num or int(x.dims[axis]))
    return [w.Squeeze(part, [axis]) for part in _parts(w, x, axis, [1] * count)]


@translates("tile")
def tile(w: OpWriter, x: Value, repeats: OpInput) -> Value:
    counts = w.vector(repeats)
    missing = w.length(counts) - len(x.dims)
    if missing > 0:
        return w.Tile(w.Unsqueeze(x, list(range(min(missing, limits.RANK + 1)))), counts)
    return w.Tile(x, w.vector([*[1] * -missing, counts]))


@translates("meshgrid")
def meshgrid(w: OpWriter, parts: list[Value]) -> list[Value]:
    lines = list(map(w.flat, parts))
    shape, grids = w.vector([w.size(line, 0) for line in lines]), []
    for axis, line in enumerate(lines):
        later = list(range(1, len(lines) - axis))
        grids.append(w.Expand(w.Unsqueeze(line, later) if later else line, shape))
    return grids


@translates("repeat_interleave")
def repeat_interleave(w: OpWriter, x: Value, *, repeats: int, axis: int) -> Value:
    axis, sizes = w.axis(axis, x), [w.size(x, axis) for axis in range(len(x.dims))]
    copies = w.Expand(w.Unsqueeze(x, [axis + 1]), [repeats, *[1] * (len(sizes) - axis - 1)])
    sizes[axis] = w.Mul(sizes[axis], repeats)
    return w.Reshape(copies, w.vector(sizes), allowzero=1)


@translates("expand")
def expand(w: OpWriter, x: Value, shape: OpInput) -> Value:
    """A -1 keeps the operand's dim, as a 1 does when broadcasting."""
    target = w.vector(shape)
    known = w.numbers(target)
    return w.Expand(x, w.Abs(target) if known is None else list(map(abs, known)))


@translates("expand_as")
def expand_as(w: OpWriter, x: Value, like: Value | None, *, target_shape: Sequence[int]) -> Value:
    return w.Expand(x, w.Shape(like) if like else w.vector(target_shape))


@translates("broadcast_tensors")
def broadcast_tensors(w: OpWriter, parts: list[Value]) -> list[Value]:
    shape = w.Shape(reduce(lambda a, b: w.Expand(a, w.Shape(b)), parts))
    return [w.Expand(part, shape) for part in parts]


@translates("pad")
def pad(w: OpWriter, x: Value, value: Value, *, paddings: Sequence[int]) -> Value:
    return w.Pad(x, w.vector([*paddings[::2], *paddings[1::2]]), w.as_scalar(value, x.dtype))


@translates("tril triu")
def triangle(w: OpWriter, x: Value, *, diagonal: int) -> Value:
    return w.Trilu(x, int(diagonal), upper=int(w.kind == "triu"))
