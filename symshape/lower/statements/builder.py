"""Names for one routine: its buffers, its sizes and its variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

import sympy

from symshape.lower.code.sizes import Arithmetic
from symshape.lower.code.tree import Code, Name
from symshape.lower.loops.expressions import Parameter
from symshape.lower.loops.indices import Local, locals_in
from symshape.symbolic.dims import Dim


class RoutineBuilder:
    def __init__(self) -> None:
        self.buffers: dict[Parameter, Name] = {}
        self.sizes: dict[Dim, Name] = {}
        self._issued: Counter[str] = Counter()

    def fresh(self, stem: str) -> Name:
        self._issued[stem] += 1
        return Name(f"{stem}{self._issued[stem] - 1}")

    def buffer(self, buffer: Parameter) -> Name:
        if buffer not in self.buffers:
            self.buffers[buffer] = self.fresh("out" if buffer.written else "in")
        return self.buffers[buffer]

    def size(self, dim: Dim) -> Code:
        """A dim that is the same throughout the kernel."""
        none: Mapping[Local, Code] = {}
        return self.index(dim, none.__getitem__)

    def argument(self, number: int) -> Code:
        """A number that the plan passes in, so that routines which differ in it alone are one."""
        return self.sizes.setdefault(number, Name(f"n{len(self.sizes)}"))

    def index(self, dim: Dim, local: Callable[[Local], Code]) -> Code:
        return _KernelArithmetic(self.sizes, local)(dim)


class _KernelArithmetic(Arithmetic):
    """Each atom that does not vary in the kernel is an argument, which the plan works out."""

    def __init__(self, sizes: dict[Dim, Name], local: Callable[[Local], Code]) -> None:
        self.sizes, self.local = sizes, local

    def atom(self, atom: sympy.Expr) -> Code:
        if not locals_in(atom):
            return self.sizes.setdefault(atom, Name(f"n{len(self.sizes)}"))
        return self.local(atom) if isinstance(atom, Local) else self.function(atom)
