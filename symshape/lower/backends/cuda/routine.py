"""A routine for a grid of GPU threads, and its text."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType

from symshape.lower.code import tree as c
from symshape.lower.statements.ir import Mode, Routine
from symshape.lower.statements.renderer import C_TYPES, Renderer, index_functions, support_text
from symshape.runtime.cuda.grid import BLOCK, PACK
from symshape.symbolic.dims import Dim

STORED_TYPES = C_TYPES | {"float16": "ss_half"}


@dataclass(frozen=True, eq=False)
class CudaRoutine(Routine):
    """It has what its grid is chosen from."""

    items: Dim
    length: Dim  # of the longest loop that a team shares
    across: bool  # whether memory runs from one item to the next, not along that loop
    reductions: int  # that a team shares
    checks_indices: bool


@cache
def header() -> str:
    types, shared = (support_text(__package__, name) for name in ("types.cuh", "kernel.cuh"))
    sizes = f"#define SS_BLOCK {BLOCK}\n#define SS_PACK {PACK}\n"
    return "\n".join([sizes, types, index_functions(), shared])


class CudaRenderer(Renderer):
    stored_types = STORED_TYPES
    loop_hints = MappingProxyType({Mode.UNROLLED: "#pragma unroll"})

    def kernel(self, routine: CudaRoutine) -> tuple[str, str]:
        """The name, which is a digest so that it is the same in every program, and the definition.

        It takes its buffers, then its sizes, then what `ss_checked` and `ss_team` need, if it does.
        """
        parameters = [
            f"{self.type(c.Pointer(buffer.dtype, buffer.written))}__restrict__ {name.text}"
            for buffer, name in routine.buffers.items()
        ]
        parameters += (f"int64_t {name.text}" for name in routine.sizes.values())
        if routine.checks_indices:
            parameters += ["int64_t *fault", "int64_t node"]
        if routine.reductions:
            parameters += ["int64_t size", "int64_t spread", "int64_t phase", "int64_t *partials"]
        rest = self.function(f"({', '.join(parameters)})", routine.body)
        name = f"kernel_{hashlib.sha256(rest.encode()).hexdigest()[:16]}"
        return name, f"SS_KERNEL void {name}{rest}"
