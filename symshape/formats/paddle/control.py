"""`if` and `while`. What a block overwrites in place becomes one more result of its node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from symshape.formats.paddle.op_writer import OpWriter, ProgramBuilder
from symshape.formats.paddle.program import Block, Operation, walk
from symshape.formats.paddle.variables import Variables
from symshape.ir.graph import Binding, Graph, Value
from symshape.ir.types import SequenceType, TensorType, Type
from symshape.symbolic.dims import Symbol

ReadBlock: TypeAlias = Callable[[ProgramBuilder, Block, Variables], list[Value]]
# What a translation may rely on: the rank, and the sizes that are numbers. None is unknown.
Outline: TypeAlias = tuple[int | None, ...] | None


def if_(w: OpWriter, op: Operation, variables: Variables, read: ReadBlock) -> Sequence[Value]:
    changed, branches = variables.changed_by(op), {}
    for key, block in zip(("then_branch", "else_branch"), op.blocks, strict=True):
        inside, scope = w.nested(key), variables.nested()
        branches[key] = inside, [*read(inside.builder, block, scope), *scope.single(changed)]
    if not (op.results or changed):
        return []
    results = w.with_bodies("If", variables.single(op.operands), **branches)
    variables.update(changed, results[len(op.results) :])
    return results[: len(op.results)]


def while_(w: OpWriter, op: Operation, variables: Variables, read: ReadBlock) -> Sequence[Value]:
    """The body is translated for the sizes that no trip changes, which may take a few tries."""
    (block,), changed = op.blocks, variables.changed_by(op)
    condition, *initial = variables.single([*op.operands, *changed])
    if not initial:
        return []
    outlines = [_outline(value.type) for value in initial]
    for index, stated in enumerate(block.arguments):
        if stated.shape is not None and len(stated.shape) == len(outlines[index] or ()):
            outlines[index] = _common(outlines[index], stated.shape)
    # An array that is still empty has the rank of what the body writes to it.
    written = {
        variables.home(r.id): r.held
        for x in walk([op])
        if x.kind == "array_write_"
        for r in x.results
    }
    for index, number in enumerate(changed, start=len(block.arguments)):
        if outlines[index] is None and (item := written.get(number)) and item.shape is not None:
            outlines[index] = tuple(None if dim < 0 else dim for dim in item.shape)
    while True:
        inside, scope = w.loop_body(), variables.nested()
        carried = [_carried(inside.builder, *pair) for pair in zip(initial, outlines, strict=True)]
        scope.update([*(stated.id for stated in block.arguments), *changed], carried)
        going, *following = *read(inside.builder, block, scope), *scope.single(changed)
        kept = [_common(a, _outline(b.type)) for a, b in zip(outlines, following, strict=True)]
        if kept == outlines:
            break
        outlines = kept
    body = inside, [inside.as_scalar(going, "bool"), *following]
    most = _most_trips(
        w, inside.builder.graph, going, zip(initial, carried, following, strict=True)
    )
    results = w.with_bodies("Loop", [most, w.as_scalar(condition, "bool"), *initial], body=body)
    variables.update(changed, results[len(op.results) :])
    return results[: len(op.results)]


def _most_trips(
    w: OpWriter, body: Graph, going: Value, states: Iterable[tuple[Value, Value, Value]]
) -> Value | None:
    """A limit for a loop that counts up to a size, from which inference knows `x[i]` to exist.

    Each state is its value before the loop, before a trip and after it.
    """
    makers = body.producers()

    def operands(value: Value | None, op: str) -> tuple[Value | None, ...]:
        maker = makers.get(value) if value else None
        return maker.inputs if maker and maker.op == op else (None, None)

    tests = (operands(test, "Less") for test in (going, *operands(going, "And")))  # And: a `break`
    bounds = {counter: bound for counter, bound in tests if bound and bound.dtype == "int64"}
    for first, before, after in states:
        bound, (counter, stride) = bounds.get(after), operands(after, "Add")
        counts = counter is before and stride and w.numbers(stride) == [1]
        if counts and bound and bound in body.captures() and w.numbers(first) == [0]:
            return w.Max(w.as_scalar(bound, "int64"), 1)
    return None


def _outline(type_: Type) -> Outline:
    if not isinstance(type_, TensorType | SequenceType) or type_.shape is None:
        return None
    return tuple(dim if isinstance(dim, int) else None for dim in type_.shape)


def _common(first: Outline, second: Outline) -> Outline:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def _carried(builder: ProgramBuilder, initial: Value, outline: Outline) -> Value:
    """An input of the body, with a symbol of its own for each size that is not a number."""
    if isinstance(initial.type, SequenceType):
        return builder.input(initial.name, SequenceType(initial.dtype, outline))
    if outline is None:
        return builder.input(initial.name, TensorType(initial.dtype, None))
    shape = tuple(builder.symbols.fresh("carried") if dim is None else dim for dim in outline)
    builder.graph.binds += tuple(
        Binding(dim, len(builder.graph.inputs), axis)
        for axis, dim in enumerate(shape)
        if isinstance(dim, Symbol)
    )
    return builder.input(initial.name, TensorType(initial.dtype, shape))


CONTROL_FLOW = {"if": if_, "while": while_}
