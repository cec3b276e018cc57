"""What an op gives when an operand is empty and its result is not.

An empty *result* needs no statement: it is never computed, whatever the op.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from symshape.ir.dtypes import DType

Identity = float | Literal["lowest", "highest"]

EVERY = (-1,)  # as `operands`: any operand, however many there are


@dataclass(frozen=True)
class Empty:
    """`kind` is for the pruner and `text` for the docs. It is about any one of `operands`."""

    kind: Literal["propagates", "fills", "keeps", "bias", "drops", "refuses", "computes"]
    text: str
    operands: tuple[int, ...] = (0,)
    value: Identity = 0
    source: int = 0  # the operand that is the result, for "keeps" and "bias"

    def is_about(self, index: int) -> bool:
        return self.operands == EVERY or index in self.operands

    def identity(self, dtype: DType) -> float:
        """The value that fills a result of this dtype."""
        if isinstance(self.value, str):
            lowest = self.value == "lowest"
            if dtype.is_float:
                return -math.inf if lowest else math.inf
            if dtype == "bool":
                return not lowest
            return dtype.bounds[0 if lowest else 1]
        return self.value if dtype.is_float or math.isfinite(self.value) else 0


PROPAGATES = Empty("propagates", "The result is empty too.")
NO_OPERAND = Empty("computes", "It reads no tensor's elements.", ())
DROPS = Empty("drops", "Empty parts are left out.", EVERY)


def fills(value: Identity, operands: tuple[int, ...] = (0,), text: str = "") -> Empty:
    """Every result that has elements holds `value` throughout."""
    shown = f"the dtype's {value} value" if isinstance(value, str) else f"{value:g}"
    return Empty("fills", text or f"Every element is {shown}.", operands, value)


def keeps(source: int, operands: tuple[int, ...], text: str) -> Empty:
    """The first result is the operand `source`."""
    return Empty("keeps", text, operands, source=source)


def bias(source: int, operands: tuple[int, ...] = (0, 1), text: str = "") -> Empty:
    """A sum over nothing, plus the optional operand `source`.

    That is broadcast, and scaled by an attribute `beta`. An op with a `kernel_shape` has one value
    of it for each channel.
    """
    return Empty("bias", text or "The bias alone, or 0 without one.", operands, source=source)


def refuses(text: str) -> Empty:
    return Empty("refuses", f"An error: {text}")


def computes(text: str) -> Empty:
    """No shortcut: the kernel runs, and `text` says what it gives."""
    return Empty("computes", text)
