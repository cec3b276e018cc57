"""Gradients of If and Scan. A body's gradient runs that body again, and then goes back over it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from symshape.infer.forward import add_with_bodies, inline
from symshape.ir.graph import Dims, Graph, Value
from symshape.ir.ops import Trait, has_trait
from symshape.ir.types import TensorType
from symshape.rewriting.gradients.registry import Gradients, Step, gradient
from symshape.rewriting.gradients.tape import active_values, pull_back
from symshape.symbolic import dims as d


class _Backward(Step):
    """The writer of a body's gradient."""

    def __init__(self, outer: Step, body: Graph) -> None:
        if any(has_trait(node, Trait.RANDOM) for node in body.walk()):
            outer.refuse("with a random op in its body")
        super().__init__(
            type(outer.builder)(f"{body.name}_grad", outer.builder), outer.node, {}, ()
        )
        self.builder.enter(body.path)
        self._body = body

    def input(self, like: Value) -> Value:
        return self.builder.input("", like.tensor.bare())

    def run(
        self, inputs: Sequence[Value], seeds: Mapping[int, Value], sources: Sequence[Value]
    ) -> None:
        """`seeds` are the gradients of the body's outputs, by position."""
        if self._body.cannot_run or self._body.path is False:
            return
        results = inline(self.builder, self._body, inputs, {})
        forward = list(self.builder.graph.nodes)
        with self.builder.trusting():
            for index, seed in seeds.items():
                self.accumulate(results[index], seed)
        pull_back(self.builder, forward, self.totals, sources)

    def finish(self, sources: Sequence[Value]) -> Graph:
        with self.builder.trusting():
            for source in sources:
                self.builder.output(self.reshape(self.take_total(source), source.dims), "")
        return self.builder.graph


@gradient("If")
def if_(s: Step, g: Value, condition: Value) -> Gradients:
    captured = list(dict.fromkeys(filter(s.wants, s.node.reads())))
    seeds = {i: s.totals[y] for i, y in enumerate(s.node.outputs) if y in s.totals}
    branches = {}
    for key, body in s.node.bodies.items():
        inside = _Backward(s, body)
        inside.run([], seeds, captured)
        branches[key] = inside.finish(captured)
    parts = add_with_bodies(s.builder, "If", [condition], s.origin, len(captured), branches)
    for value, part in zip(captured, parts, strict=True):
        s.accumulate(value, part)
    return ()


class _Line(NamedTuple):
    """A tensor that a Scan reads or writes a slice at a time."""

    value: Value
    axis: int
    direction: int


def _lines(s: Step, side: str, values: Sequence[Value]) -> list[_Line]:
    axes, directions = (
        s.node.attrs[f"scan_{side}_{what}"] or [0] * len(values) for what in ("axes", "directions")
    )
    return list(map(_Line, values, axes, directions))


def _reversed(side: str, lines: Sequence[_Line]) -> dict[str, list[int] | None]:
    return {
        f"scan_{side}_axes": [line.axis for line in lines] or None,
        f"scan_{side}_directions": [1 - line.direction for line in lines] or None,
    }


@gradient("Scan")
def scan(s: Step, g: Value, *operands: Value, num_scan_inputs: int, **_: Any) -> Gradients:
    """A Scan the other way. It carries the gradients of the states and of the captures."""
    body, count = s.node.bodies["body"], len(operands) - num_scan_inputs
    if body.binds or s.node.binds:
        s.refuse("where a shape changes from step to step")
    if any(value.shape is None for value in (*body.inputs, *body.outputs)):
        s.refuse("for an unknown rank")
    captured = list(filter(s.wants, body.captures()))
    states = _active_states(s, operands, count, captured)
    xs = _lines(s, "input", operands[count:])
    wanted = [i for i in range(count, len(operands)) if s.wants(operands[i])]
    ys = {
        i: line._replace(value=s.totals[line.value])
        for i, line in enumerate(_lines(s, "output", s.node.outputs[count:]), count)
        if line.value in s.totals
    }

    inside = _Backward(s, body)
    seeds = {i: inside.input(body.inputs[i]) for i in states}
    inside.totals.update({value: inside.input(value) for value in captured})
    inputs = list(map(inside.input, body.inputs))
    for i, (stack, axis, _direction) in ys.items():
        row = [dim for other, dim in enumerate(stack.dims) if other != axis % len(stack.dims)]
        seeds[i] = inside.builder.input("", TensorType(stack.dtype, tuple(row)))
    sources = [*(inputs[i] for i in states), *captured, *(inputs[i] for i in wanted)]
    inside.run(inputs, seeds, sources)

    history = _recorded_states(s, count, xs[0].value.dims[xs[0].axis])
    read = [*(_Line(stack, 0, 0) for stack in history), *xs, *ys.values()]
    last = [s.totals.get(s.node.outputs[i]) or s.zeros(operands[i]) for i in states]
    parts = add_with_bodies(
        s.builder,
        "Scan",
        [*last, *map(s.take_total, captured), *(line.value for line in read)],
        s.origin,
        len(sources),
        {"body": inside.finish(sources)},
        num_scan_inputs=len(read),
        **_reversed("input", read),
        **_reversed("output", [xs[i - count] for i in wanted]),
    )
    targets = [*(operands[i] for i in states), *captured, *(operands[i] for i in wanted)]
    for value, part in zip(targets, parts, strict=True):
        if s.wants(value):
            s.accumulate(value, part)
    return ()


def _active_states(
    s: Step, operands: Sequence[Value], count: int, captured: Sequence[Value]
) -> list[int]:
    """The positions of the states that depend on a source, at the start or after some steps."""
    body = s.node.bodies["body"]
    sources = {
        *captured,
        *(x for x, given in zip(body.inputs, operands, strict=True) if s.wants(given)),
    }
    while True:
        active = active_values(body.nodes, sources)
        reached = {body.inputs[i] for i in range(count) if body.outputs[i] in active}
        if reached <= sources:
            return [i for i in range(count) if body.inputs[i] in sources]
        sources |= reached


def _recorded_states(s: Step, count: int, trips: d.Dim) -> list[Value]:
    """Have the node also stack the states that each step starts from, and give those stacks."""
    node, nodes = s.node, s.builder.graph.nodes
    body, attrs = node.bodies["body"], dict(node.attrs)
    states = body.inputs[:count]
    shapes = [x.dims for x in node.outputs[:count]]
    stacks = [Value("", TensorType(x.dtype, (trips, *x.dims))) for x in node.outputs[:count]]
    if not states:
        return []
    for key in ("scan_output_axes", "scan_output_directions"):
        attrs[key] = (*attrs[key], *[0] * count) if attrs[key] else None
    attrs.update(
        stacked_dtypes=(*(attrs["stacked_dtypes"] or ()), *(x.dtype for x in states)),
        stacked_ranks=(*(attrs["stacked_ranks"] or ()), *map(len, shapes)),
        stacked_dims=Dims([*(attrs["stacked_dims"] or ()), *(x for dims in shapes for x in dims)]),
    )
    names = [*body.output_names, *[""] * count]
    bodies = {"body": replace(body, outputs=[*body.outputs, *states], output_names=names)}
    recording = replace(node, outputs=(*node.outputs, *stacks), attrs=attrs, bodies=bodies)
    nodes[nodes.index(node)] = recording
    return stacks
