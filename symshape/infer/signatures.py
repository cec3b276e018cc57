"""Checking a node against its op's signature, which a model does in few different ways."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from symshape.ir.dtypes import DTYPES, DType
from symshape.ir.ops.registry import Op
from symshape.ir.types import Type

_MOST_REMEMBERED = 4096
_checked: dict[tuple[object, ...], list[DType]] = {}


def result_dtypes(
    op: Op, types: Sequence[Type | None], attrs: Mapping[str, Any], count: int
) -> list[DType]:
    """Check the number, kinds and dtypes of the operands, and give the dtypes of the results."""
    operands = [None if x is None else (type(x), x.dtype) for x in types]
    named = [item for item in attrs.items() if isinstance(item[1], str) and item[1] in DTYPES]
    key = op.name, count, *operands, *named
    if (dtypes := _checked.get(key)) is None:
        op.check_counts(types, count)
        if len(_checked) >= _MOST_REMEMBERED:
            _checked.clear()
        dtypes = _checked[key] = op.result_dtypes(types, attrs, count)
    return list(dtypes)
