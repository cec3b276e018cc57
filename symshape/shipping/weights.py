"""The weights file: a heading, then each packed constant from the start of a cache line."""

from __future__ import annotations

import hashlib
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from symshape.lower.backends.native.host import HostCode
from symshape.runtime.built.manifest import FORMAT
from symshape.runtime.recycling import CACHE_LINE

_HEADING = struct.Struct("<8sQ32s16x")  # as `support/handle.c` reads it


class Weights(NamedTuple):
    offsets: list[int]
    total_bytes: int
    build_id: str


def write_weights(path: Path, host: HostCode, interface: str) -> Weights:
    """The id covers the weights, the code that reads them, and the model's `interface`."""
    digest = hashlib.sha256(repr((FORMAT, host.sources, interface)).encode())
    offsets = []
    with path.open("wb") as file:
        file.seek(_HEADING.size)
        for constant in (buffer.constant for buffer in host.numbers.constants if buffer.constant):
            elements = np.ascontiguousarray(constant.read()).reshape(-1).view(np.uint8).data
            offsets.append(file.tell())
            digest.update(elements)
            file.write(elements)
            file.write(bytes(-len(elements) % CACHE_LINE))
        weights = Weights(offsets, file.tell(), digest.hexdigest()[:32])
        file.seek(0)
        file.write(_HEADING.pack(b"SYMSHAPE", FORMAT, weights.build_id.encode()))
    return weights
