"""Tensor arrays, which are lists of tensors that a program changes in place."""

from __future__ import annotations

from symshape.formats.paddle.op_writer import OpInput, OpWriter, translates
from symshape.ir.graph import Value
from symshape.ir.types import SequenceType


@translates("create_array")
def create_array(w: OpWriter) -> Value:
    item = w.stated[0].held
    assert item is not None
    return w.SequenceEmpty(dtype=item.dtype)


@translates("array_length")
def array_length(w: OpWriter, items: Value) -> Value:
    return w.Unsqueeze(w.SequenceLength(items), [0])


@translates("array_read slice_array_dense")
def array_read(w: OpWriter, items: Value, index: OpInput) -> Value:
    return w.SequenceAt(items, w.as_scalar(w.vector(index), "int64"))


@translates("slice_array")
def slice_array(w: OpWriter, items: Value, start: OpInput, end: OpInput) -> Value:
    places = w.Slice(w.places(w.SequenceLength(items)), w.vector(start), w.vector(end))
    inside, empty = w.loop_body(), w.SequenceEmpty(dtype=items.dtype)
    trip, going = inside.builder.graph.inputs
    taken = inside.builder.input("", SequenceType(items.dtype, None))
    longer = inside.SequenceInsert(taken, inside.SequenceAt(items, inside.Gather(places, trip)))
    return w.with_bodies("Loop", [w.Size(places), None, empty], body=(inside, [going, longer]))[0]


@translates("array_write")
def array_write(w: OpWriter, items: Value, x: Value, index: Value) -> Value:
    """It replaces an item, or appends one. A run refuses an index that would leave a gap."""
    at = w.as_scalar(index, "int64")
    replaces = w.Less(at, w.SequenceLength(items))
    if w.numbers(replaces) == [False]:
        return w.SequenceInsert(items, x, at)
    erasing, keeping = w.nested("then_branch"), w.nested("else_branch")
    shorter = erasing, [erasing.SequenceErase(items, at)]
    (rest,) = w.with_bodies("If", [replaces], then_branch=shorter, else_branch=(keeping, [items]))
    return w.SequenceInsert(rest, x, at)


@translates("array_pop")
def array_pop(w: OpWriter, items: Value, *, index: int) -> tuple[Value, Value]:
    return w.SequenceErase(items, index), w.SequenceAt(items, index)


@translates("array_to_tensor")
def array_to_tensor(w: OpWriter, items: Value, *, axis: int, use_stack: bool) -> Value:
    return w.ConcatFromSequence(items, axis=axis, new_axis=int(use_stack))
