"""The `.json` file of a saved program, as a list of ops with plain attributes."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from symshape.base import limits
from symshape.base.errors import Error, LimitError
from symshape.formats.reading import read_text
from symshape.ir.dtypes import UNKNOWN_DTYPE, DType

Kind = TypeVar("Kind")

NEWEST_VERSION = 4
PARAMETER = "parameter"
_DTYPES = {
    "0.t_bool": "bool",
    "0.t_ui8": "uint8",
    "0.t_bf16": "bfloat16",
    **{f"0.t_i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"0.t_f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"0.t_c{bits}": f"complex{bits}" for bits in (64, 128)},
}
_NOT_FINITE = {"NaN": math.nan, "INF": math.inf, "-INF": -math.inf}


class Stated(NamedTuple):
    """A result as the file states it. A dim of -1 is dynamic; only a tensor has a shape.

    `items` are those of a list of tensors, whose length is fixed, and `held` stands for
    any item of a tensor array.
    """

    id: int
    dtype: DType
    shape: tuple[int, ...] | None
    items: tuple[Stated, ...] | None = None
    held: Stated | None = None


class Operation(NamedTuple):
    """`kind` is `matmul` for `1.matmul` and `0.combine` for itself. Operand 0 is an absent one."""

    kind: str
    operands: tuple[int, ...]
    results: tuple[Stated, ...]
    attrs: dict[str, Any]
    blocks: tuple[Block, ...] = ()


class Block(NamedTuple):
    """A branch or the body of a loop. It reads the values around it, and ends in a `2.yield`."""

    arguments: tuple[Stated, ...]
    operations: tuple[Operation, ...]


def walk(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Every op, those in blocks included."""
    for op in operations:
        yield op
        for block in op.blocks:
            yield from walk(block.operations)


def read_program(path: Path) -> list[Operation]:
    try:
        document = json.loads(read_text(path))
    except RecursionError:
        raise LimitError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise Error(f"{path} is truncated, or is not JSON: {error}") from None
    try:
        version = _checked(document["base_code"]["version"], int)
        ops = _checked(document["program"]["regions"][0]["blocks"][0]["ops"], list)
    except (LookupError, TypeError):
        raise Error(f"{path} is JSON, but not a program saved by Paddle") from None
    if version > NEWEST_VERSION:
        raise Error(f"{path} has format version {version}; the newest known is {NEWEST_VERSION}")
    operations = []
    for position, op in enumerate(ops):
        try:
            operations.append(_operation(op))
        except (LookupError, TypeError, ValueError, RecursionError):
            raise Error(f"{path}: op number {position} is not as Paddle writes it") from None
    return operations


def _checked(value: Any, kind: type[Kind]) -> Kind:
    if type(value) is not kind:
        raise TypeError
    if isinstance(value, str):
        value.encode()  # JSON can spell half a surrogate pair, which no other format can hold
    return value


def _operation(op: Any, nesting: int = 0) -> Operation:
    kind = _checked(op["#"], str)
    if kind == "p":
        return Operation(PARAMETER, (), (_result(op["O"]),), {"name": _checked(op["A"][3], str)})
    return Operation(
        kind.removeprefix("1."),
        tuple(_checked(operand["%"], int) for operand in op["I"]),
        tuple(map(_result, op["O"])),
        {_checked(entry["N"], str): _attribute(entry["AT"]) for entry in op["A"]},
        tuple(_block(region["blocks"], nesting + 1) for region in op.get("regions", ())),
    )


def _block(blocks: Any, nesting: int) -> Block:
    if nesting > limits.NESTING:
        raise LimitError(f"blocks are nested deeper than the limit of {limits.NESTING}")
    (block,) = blocks or [{"args": [], "ops": []}]
    arguments = tuple(_stated(_checked(entry["#"], int), entry["TT"]) for entry in block["args"])
    return Block(arguments, tuple(_operation(op, nesting) for op in block["ops"]))


def _result(entry: Any) -> Stated:
    return _stated(_checked(entry["%"], int), entry["TT"])


def _stated(number: int, type_: Any) -> Stated:
    if type_["#"] == "0.t_vec":
        return Stated(number, UNKNOWN_DTYPE, None, tuple(_stated(0, item) for item in type_["D"]))
    if type_["#"] == "1.t_dense_tensor_array":
        return Stated(number, UNKNOWN_DTYPE, None, held=_tensor(0, type_))
    if type_["#"] != "0.t_dtensor":
        return Stated(number, UNKNOWN_DTYPE, None)
    return _tensor(number, type_)


def _tensor(number: int, type_: Any) -> Stated:
    shape = tuple(_checked(dim, int) for dim in type_["D"][1])
    if len(shape) > limits.RANK or max(shape, default=0) >= 2**63:
        raise ValueError
    return Stated(number, DType(_DTYPES.get(type_["D"][0]["#"], UNKNOWN_DTYPE)), shape)


def _attribute(entry: Any) -> Any:
    if entry["#"] == "0.a_array":
        return list(map(_attribute, entry["D"]))
    if "VD" in entry:
        return _NOT_FINITE[entry["VD"]]
    value = entry.get("D")
    return _checked(value, str) if isinstance(value, str) else value
