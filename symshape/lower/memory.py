"""The memory plan: values that are never alive together share a slot of one arena."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.graph import Graph, Value
from symshape.ir.types import bits_of
from symshape.lower.stretches import Stretch, split, weights_of

_TYPICAL_SIZE = 48  # only for ranking formulas: a slot grows to fit whatever it is given


def bytes_of(value: Value) -> Dim:
    return d.mul(value.tensor.size, bits_of(value.dtype) // 8)


def _typical_bytes(value: Value) -> int:
    return d.evaluate(bytes_of(value), defaultdict(lambda: _TYPICAL_SIZE))


@dataclass
class Slots:
    """Where the values that stay inside a stretch live."""

    of: dict[Value, int] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(set(self.of.values()))

    @property
    def bytes(self) -> Dim:
        sizes: list[set[Dim]] = [set() for _ in range(self.count)]
        for value, slot in self.of.items():
            sizes[slot].add(bytes_of(value))
        return d.total(d.maximum(*slot) for slot in sizes)


def assign_slots(stretch: Stretch) -> Slots:
    slots, results, ended = Slots(), set(stretch.results), stretch.endings()
    capacity: list[int] = []
    free: list[int] = []
    for node in stretch.nodes:
        for value in (value for value in node.outputs if value not in results):
            wanted = _typical_bytes(value)
            # The tightest fit, or else the slot that has to grow least.
            misfit = {s: (capacity[s] < wanted, abs(capacity[s] - wanted)) for s in free}
            slot = min(free, key=misfit.__getitem__, default=len(capacity))
            if slot == len(capacity):
                capacity.append(0)
            else:
                free.remove(slot)
            slots.of[value], capacity[slot] = slot, max(capacity[slot], wanted)
        free[:0] = [slots.of[value] for value in ended[node] if value in slots.of]
    return slots


@dataclass(frozen=True)
class MemoryPlan:
    stretches: list[Slots]

    @property
    def arena(self) -> Dim:
        """Bytes, without alignment and each thread's scratch. Stretches take turns in one arena."""
        return d.maximum(0, *(slots.bytes for slots in self.stretches))


def plan_memory(fused: Graph) -> MemoryPlan:
    parts = split(fused, weights_of(fused))
    return MemoryPlan([assign_slots(part) for part in parts if isinstance(part, Stretch)])
