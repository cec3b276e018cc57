"""One kernel as a C function. Its text depends on no name or size of the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import sympy

from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.lower.c.scopes import block
from symshape.lower.loops.indices import locals_in
from symshape.lower.loops.ir import Buffer
from symshape.lower.loops.scalars import C_TYPES, index_text


@dataclass(frozen=True)
class Emitted:
    """The body of an `ss_kernel`, and what it must be called with."""

    text: str
    buffers: tuple[Buffer, ...]
    sizes: tuple[Dim, ...]
    work: Dim
    scratch: Dim  # bytes for each thread


class Function:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.work: Dim = 0
        self._buffers: dict[Buffer, str] = {}
        self._sizes: dict[sympy.Expr, str] = {}
        self._scratch: list[Dim] = []
        self._takings: list[str] = []
        self._issued: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        self._issued[stem] += 1
        return f"{stem}{self._issued[stem] - 1}"

    def buffer(self, buffer: Buffer) -> str:
        if buffer not in self._buffers:
            self._buffers[buffer] = self.fresh("out" if buffer.written else "in")
        return self._buffers[buffer]

    def size(self, dim: Dim, local: Callable[[sympy.Expr], str | None] = lambda _: None) -> str:
        """A dim as C text. Each part that is the same throughout the kernel is an argument."""

        def name_of(atom: sympy.Expr) -> str | None:
            if locals_in(atom):
                return local(atom)
            return self._sizes.setdefault(atom, f"n{len(self._sizes)}")

        return index_text(dim, name_of)

    def scratch(self, stem: str, c_type: str, count: Dim) -> str:
        """An array of the thread's own."""
        name, size = self.fresh(stem), d.mul(count, 4 if c_type == "float" else 8)
        self._scratch.append(d.add(size, 64))
        self._takings.append(f"{c_type} *const {name} = ss_take(&scratch, {self.size(size)});")
        return name

    def add_block(self, lines: Iterable[str]) -> None:
        """Another part of the kernel, which starts when every thread has finished the last."""
        self.lines += [*(["ss_barrier(t);"] if self.lines else []), *block("", lines)]

    def finish(self) -> Emitted:
        head = [
            f"{'' if buffer.written else 'const '}{C_TYPES[buffer.dtype]} *const {name}"
            f" = buffers[{position}];"
            for position, (buffer, name) in enumerate(self._buffers.items())
        ]
        head += (f"const int64_t {n} = sizes[{i}];" for i, n in enumerate(self._sizes.values()))
        if self._takings:
            head += ["char *scratch = t->scratch;", *self._takings]
        text = "\n".join(block("", [*head, *self.lines]))
        scratch = d.total(self._scratch)
        return Emitted(text, tuple(self._buffers), tuple(self._sizes), self.work, scratch)
