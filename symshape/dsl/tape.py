"""Reverse-mode differentiation: the walk from the results back to the operands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from symshape.base.errors import Error
from symshape.dsl.draft import Draft
from symshape.ir.dtypes import UNKNOWN_DTYPE
from symshape.ir.graph import Node, Value
from symshape.ir.ops import Trait, has_trait
from symshape.ir.requirements import Requirement
from symshape.rewrite.decompositions import COMPOSITES, expand
from symshape.rewrite.gradients.registry import FLAT, RULES, NoRuleError, Step


class Tape(Draft):
    """A typed graph, to which gradients are appended."""

    def require(self, requirement: Requirement) -> None:
        """What a gradient requires follows from what its node required."""

    def pull_back(
        self, nodes: Sequence[Node], totals: dict[Value, Value], sources: Iterable[Value]
    ) -> None:
        """Carry the gradients in `totals` back through `nodes`, as far as `sources` reach."""
        active, reached = set(sources), []
        for node in nodes:
            if node.op not in FLAT and not active.isdisjoint(node.reads()):
                active.update(
                    x for x in node.outputs if x.dtype.is_float or x.dtype == UNKNOWN_DTYPE
                )
                reached.append(node)
        for node in reversed(reached):
            if any(value in totals for value in node.outputs):
                self._differentiate(Step(self, node, totals, active))

    def _differentiate(self, step: Step) -> None:
        node = step.node
        if has_trait(node, Trait.QUANTISED) and node.op not in RULES:
            raise Error(f"{node.origin}: the op {node.op} has no gradient")
        case = " with these attributes or operands" if node.op in COMPOSITES else ""
        if node.op in RULES:
            try:
                _apply_rule(step)
                return
            except NoRuleError as error:
                case = f" {error}"
        start = len(self.graph.nodes)
        results = expand(step, node)
        if results is None:
            raise Error(f"{node.origin}: the op {node.op} has no gradient{case}")
        expansion = self.graph.nodes[start:]
        for old, new in zip(node.outputs, results, strict=False):
            if old in step.totals:
                accumulate(step, new, step.totals[old])
        self.pull_back(expansion, step.totals, filter(step.wants, node.reads()))


def _apply_rule(step: Step) -> None:
    node = step.node
    if any(value.shape is None for value in (*node.reads(), *node.outputs)):
        step.refuse("for a sequence or an unknown rank")
    g = step.totals.get(step.y) or step.zeros(step.y)
    found = RULES[node.op](step, g, *node.inputs, **node.attrs)
    for operand, part in zip(
        node.inputs, [found] if isinstance(found, Value) else found, strict=False
    ):
        if operand is not None and part is not None and step.wants(operand):
            summed = step.sum_to(part, operand.dims) if has_trait(node, Trait.ELEMENTWISE) else part
            accumulate(step, operand, summed)


def accumulate(step: Step, value: Value, part: Value) -> None:
    """Add a part to a value's gradient, which always has that value's own type."""
    same = step.same_shape(part, value)
    part = step.cast(part if same else step.reshape(part, value.dims), value.dtype)
    step.totals[value] = step.Add(step.totals[value], part) if value in step.totals else part
