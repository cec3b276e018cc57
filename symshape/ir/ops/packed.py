"""Codes narrower than a byte, packed into words."""

from typing import Any

from symshape.ir.dtypes import FLOAT32, UINT8
from symshape.ir.ops.empty import PROPAGATES
from symshape.ir.ops.registry import INT, Attribute, define, required
from symshape.ir.packing import GGUF_BLOCKS

_CODING: dict[str, Any] = {"axis": -1, "bits": INT, "radix": INT, "group_size": INT}

define(
    "Pack",
    "x:uint8 -> y:output_type",
    PROPAGATES,
    output_type=Attribute("dtype", UINT8, ("uint8", "uint32")),
    **_CODING,
)
define("Unpack", "x:I count:int64 -> y:uint8", PROPAGATES, **_CODING)
define(
    "DequantizePacked",
    "x:uint8 -> y:output_dtype",
    PROPAGATES,
    format=required("str", *GGUF_BLOCKS),
    shape=required("ints"),
    output_dtype=Attribute("dtype", FLOAT32),
)
