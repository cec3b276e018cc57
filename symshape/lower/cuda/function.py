"""One nest as a CUDA kernel. Its text depends on no name of the model, and on no symbol's size."""

from __future__ import annotations

import hashlib

from symshape.ir.dims import Dim
from symshape.lower.c.function import Function
from symshape.lower.c.scopes import block
from symshape.lower.loops.ir import Buffer
from symshape.lower.loops.scalars import C_TYPES

STORED_TYPES = C_TYPES | {"float16": "ss_half"}


class KernelFunction(Function):
    """Takes its buffers, then its sizes, then what `ss_checked` and `ss_team` need, if it does."""

    def __init__(self) -> None:
        super().__init__()
        self.checks_indices = False
        self.reductions = 0  # that a team shares

    @property
    def buffers(self) -> list[Buffer]:
        return list(self._buffers)

    @property
    def sizes(self) -> list[Dim]:
        return list(self._sizes)

    def definition(self) -> tuple[str, str]:
        """The name, which comes from the text so that equal kernels are one, and the text."""
        parameters = [
            f"{'' if buffer.written else 'const '}{STORED_TYPES[buffer.dtype]} *__restrict__ {name}"
            for buffer, name in self._buffers.items()
        ]
        parameters += (f"int64_t {name}" for name in self._sizes.values())
        if self.checks_indices:
            parameters += ["int64_t *fault", "int64_t step"]
        if self.reductions:
            parameters += ["int64_t size", "int64_t spread", "int64_t phase", "int64_t *partials"]
        text = "\n".join(block(f"({', '.join(parameters)})", self.lines))
        name = f"kernel_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        return name, f"SS_KERNEL void {name}{text}\n"
