"""Paddle's values are variables: an op that works in place changes what later ops read."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from symshape.base.errors import Error
from symshape.formats.paddle.op_writer import OpInput
from symshape.formats.paddle.program import Operation, walk
from symshape.ir.graph import Value

# The operand that the first result overwrites, where the `_` at the end of a name does not tell.
_OVERWRITTEN = {"assign_out_": 1, "array_pop": 0, "batch_norm_": None, "sync_batch_norm_": None}


def _overwritten(op: Operation) -> int:
    """The number of the value that an op overwrites, or 0."""
    index = _OVERWRITTEN.get(op.kind, 0 if op.kind.endswith("_") else None)
    return 0 if index is None or index >= len(op.operands) or not op.results else op.operands[index]


@dataclass(frozen=True)
class Variables:
    """What each number stands for at one point of a block.

    `homes` has the first number of the variable for the result of each op that works in place.
    """

    homes: Mapping[int, int]
    values: ChainMap[int, OpInput | None]

    @staticmethod
    def of(program: Sequence[Operation]) -> Variables:
        homes: dict[int, int] = {}
        defined = {0}
        for op in walk(program):
            for stated in (*op.results, *(x for block in op.blocks for x in block.arguments)):
                if stated.id in defined:
                    raise Error(f"the value {stated.id} is defined twice")
                defined.add(stated.id)
            if target := _overwritten(op):
                homes[op.results[0].id] = homes.get(target, target)
        return Variables(homes, ChainMap({0: None}))

    def home(self, number: int) -> int:
        return self.homes.get(number, number)

    def __contains__(self, number: int) -> bool:
        return self.home(number) in self.values

    def __getitem__(self, number: int) -> OpInput | None:
        return self.values[self.home(number)]

    def __setitem__(self, number: int, value: OpInput | None) -> None:
        self.values[self.home(number)] = value

    def single(self, numbers: Iterable[int]) -> list[Value]:
        """Values of which none may be absent or a list."""
        found = [self[number] for number in numbers]
        values = [value for value in found if isinstance(value, Value)]
        if len(values) < len(found):
            raise TypeError
        return values

    def update(self, numbers: Iterable[int], values: Iterable[Value]) -> None:
        for number, value in zip(numbers, values, strict=True):
            self[number] = value

    def nested(self) -> Variables:
        """For a block, whose changes stay inside it."""
        return Variables(self.homes, self.values.new_child())

    def changed_by(self, op: Operation) -> list[int]:
        """The variables of this block that the blocks of an op overwrite."""
        targets = {self.home(_overwritten(inner)) for inner in walk([op])}
        return sorted(number for number in targets if number and number in self)
