"""If and Loop as instructions of a compiled plan. Values pass between blocks by copies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from symshape.ir.graph import Binding, Graph, Node, Value
from symshape.ir.types import Shape, TensorType
from symshape.lower.plan.blocks import BlockBuilder, Register
from symshape.lower.plan.ir import (
    Allocate,
    Branch,
    Buffer,
    Copy,
    ReadSize,
    Repeat,
    SetSize,
    WriteSize,
    is_plain,
)
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Symbol


class Planner(Protocol):
    buffers: dict[Value, Buffer]

    def define(self, block: BlockBuilder, values: Sequence[Value]) -> list[Buffer]: ...

    def add_graph(self, block: BlockBuilder, graph: Graph) -> list[Buffer]: ...

    def require(self, block: BlockBuilder, graph: Graph, after: Node | None) -> None: ...


class ControlFlow(NamedTuple):
    applies: Callable[[Node], bool]
    add: Callable[[Planner, BlockBuilder, Node, int], None]


def _is_scalar(value: Value | None) -> bool:
    return value is None or (is_plain(value.type) and value.tensor.size == 1)


def _cannot_run(body: Graph) -> bool:
    return body.path is False or body.cannot_run


def _are_alike(*values: Value | None) -> bool:
    """Whether compiled code can pass any of these on in the place of another."""
    forms = {value and is_plain(value.type) and (value.dtype, len(value.dims)) for value in values}
    return len(forms) == 1 and all(forms)


def _bind(
    block: BlockBuilder,
    binds: Sequence[Binding],
    buffers: Sequence[Buffer],
    shapes: Sequence[Shape],
) -> None:
    for symbol, index, axis, _, _ in binds:
        block.add(
            ReadSize(symbol, buffers[index])
            if axis is None
            else SetSize(symbol, shapes[index][axis])
        )


def _can_branch(node: Node) -> bool:
    outputs = [body.outputs for body in node.bodies.values() if not _cannot_run(body)]
    alike = all(_are_alike(*values) for values in zip(node.outputs, *outputs, strict=True))
    return _is_scalar(node.inputs[0]) and alike


def _branch(planner: Planner, block: BlockBuilder, node: Node, id_: int) -> None:
    assert node.inputs[0] is not None
    test, results = _register(id_, "test"), planner.define(block, node.outputs)
    block.add(ReadSize(test, planner.buffers[node.inputs[0]]))
    branches = []
    for body in node.bodies["then_branch"], node.bodies["else_branch"]:
        branches.append(inside := BlockBuilder())
        if _cannot_run(body):
            planner.require(inside, body, None)
            continue
        given = planner.add_graph(inside, body)
        shapes = [value.dims for value in body.outputs]
        for result, source, shape in zip(results, given, shapes, strict=True):
            inside.copy(id_, result, source, shape)
        _bind(inside, node.binds, results, shapes)
    block.add(Branch(d.ne(test, 0), *(branch.finish() for branch in branches)))


def _register(id_: int, name: str) -> Symbol:
    return Register(f"{name}_{id_}", integer=True, nonnegative=True)


def _can_repeat(node: Node) -> bool:
    body, initial = node.bodies["body"], node.inputs[2:]
    if _cannot_run(body) or not all(map(_is_scalar, (*node.inputs[:2], body.outputs[0]))):
        return False
    carried = zip(initial, body.inputs[2:], body.outputs[1:], node.outputs, strict=False)
    parts, stacks = body.outputs[1 + len(initial) :], node.outputs[len(initial) :]
    own = {b.symbol for binds in (body.binds, *(n.binds for n in body.nodes)) for b in binds}
    return (
        all(_are_alike(*values) for values in carried)
        and all(is_plain(value.type) for value in (*parts, *stacks))
        and all(own.isdisjoint(d.symbols_in(dim)) for part in parts for dim in part.dims)
    )


def _repeat(planner: Planner, block: BlockBuilder, node: Node, id_: int) -> None:
    body, (most, start) = node.bodies["body"], map(node.operand, (0, 1))
    initial = [value for value in node.inputs[2:] if value is not None]
    trip, limit, going = (_register(id_, name) for name in ("trip", "limit", "going"))
    counter, truth, *carried = inputs = planner.define(block, body.inputs)
    # A carried value's type holds only while a trip runs, so registers keep its shape.
    shapes = [
        tuple(_register(id_, f"carried{i}_axis{axis}") for axis in range(len(value.dims)))
        for i, value in enumerate(initial)
    ]

    def carry(to: BlockBuilder, values: Sequence[Value], sources: Sequence[Buffer]) -> None:
        for target, value, source, shape in zip(carried, values, sources, shapes, strict=True):
            if source is not target:
                to.copy(id_, target, source, value.dims)
                to.add(*map(SetSize, shape, value.dims))

    carry(block, initial, [planner.buffers[value] for value in initial])
    block.add(SetSize(trip, 0), Allocate(id_, True, truth, ()), WriteSize(truth, 1))
    block.add(ReadSize(going, planner.buffers[start]) if start else SetSize(going, 1))
    block.add(*([ReadSize(limit, planner.buffers[most])] if most else []))
    parts = body.outputs[1 + len(carried) :]
    stacks = [block.buffer(part.name, TensorType(part.dtype, None)) for part in parts]
    block.add(*(Allocate(id_, True, stack, (0,)) for stack in stacks))

    inside = BlockBuilder()
    inside.add(Allocate(id_, True, counter, ()), WriteSize(counter, trip))
    _bind(inside, body.binds, inputs, [(), (), *shapes])
    goes_on, *given = planner.add_graph(inside, body)
    inside.add(ReadSize(going, goes_on))
    for stack, part, source in zip(stacks, parts, given[len(carried) :], strict=True):
        inside.add(Copy(id_, True, stack, source, part.dims, parts=trip))
    following = body.outputs[1 : 1 + len(carried)]
    for i, (value, source) in enumerate(zip(following, given, strict=False)):
        if source is not carried[i] and not set(carried).isdisjoint(source.with_bases()):
            given[i] = inside.buffer(value.name, value.type)  # or an earlier copy would spoil it
            inside.copy(id_, given[i], source, value.dims)
    carry(inside, following, given[: len(carried)])
    inside.add(SetSize(trip, d.add(trip, 1)))
    continues = d.all_of([d.ne(going, 0), most is None or d.lt(trip, limit)])
    block.add(Repeat(continues, inside.finish()))

    dims = iter(node.attrs["stacked_dims"] or ())
    ends = [*shapes, *((trip, *(next(dims) for _ in part.dims)) for part in parts)]
    results = planner.define(block, node.outputs)
    for result, source, shape in zip(results, [*carried, *stacks], ends, strict=False):
        block.copy(id_, result, source, shape)
    _bind(block, node.binds, results, ends)


CONTROL_FLOW = {"If": ControlFlow(_can_branch, _branch), "Loop": ControlFlow(_can_repeat, _repeat)}
