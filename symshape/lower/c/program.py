"""A fused graph as C: each distinct kernel once, and a table of steps for each stretch."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from symshape.ir import dims as d
from symshape.ir.dims import Dim
from symshape.ir.graph import Graph, Node, Value
from symshape.ir.types import Tensor
from symshape.lower.c.contractions import emit_contraction
from symshape.lower.c.function import Emitted, Function
from symshape.lower.c.nests import emit_nest
from symshape.lower.c.scopes import block
from symshape.lower.loops.build import build_launch
from symshape.lower.loops.ir import Buffer, Nest
from symshape.lower.loops.scalars import index_text, support_text
from symshape.lower.memory import assign_slots, bytes_of
from symshape.lower.python import emit_python
from symshape.lower.stretches import Context, Stretch, culprit_of, describe, with_calls
from symshape.runtime.native.call import NativeCall, Result
from symshape.runtime.native.library import Library, Sources
from symshape.runtime.native.packing import Weight
from symshape.runtime.program import Module

_support = partial(support_text, __package__)
_SIGNATURE = "(void *const *buffers, const int64_t *sizes, const ss_thread *t)"


def _array(name: str, numbers: Iterable[int]) -> str:
    """C has no empty arrays, so each ends with a spare 0."""
    return f"static const int32_t {name}[] = {{{', '.join(map(str, [*numbers, 0]))}}};"


class _Sizes:
    """The numbers that a plan works out from the symbols, each once."""

    def __init__(self) -> None:
        self.symbols: dict[d.Symbol, int] = {}
        self.positions: dict[str, int] = {}

    def _name(self, atom: Dim) -> str | None:
        if not isinstance(atom, d.Symbol):
            return None
        return f"symbols[{self.symbols.setdefault(atom, len(self.symbols))}]"

    def _position(self, text: str) -> int:
        return self.positions.setdefault(text, len(self.positions))

    def exact(self, dim: Dim) -> int:
        return self._position(index_text(dim, self._name))

    def amount(self, dim: Dim) -> int:
        """A count of bytes or of work, which saturates."""
        text = index_text(dim, lambda atom: f"(double)sizes[{self.exact(atom)}]")
        return self._position(f"ss_amount({text})")


class CProgram:
    def __init__(self, fused: Graph, threads: int | None = None) -> None:
        self._threads = threads
        self._kernels: dict[str, str] = {}  # names by text
        self._plans: list[str] = []
        self._calls: list[NativeCall] = []
        self._weights: dict[tuple[Tensor, bool, bool], Weight] = {}
        self._library = Library()
        self.module: Module = emit_python(*with_calls(fused, self._plan))
        self.module.calls += self._calls
        self.sources = self._library.sources = self._sources()

    def _sources(self) -> Sources:
        kernels = [f"void {name}{_SIGNATURE} {text}\n" for text, name in self._kernels.items()]
        declared = "".join(f"ss_kernel {name};\n" for name in self._kernels.values())
        multiplies = any("ss_multiply" in text for text in kernels)
        return Sources(
            header=_support("scalars.h") + "\n" + _support("kernel.h"),
            support=tuple(map(_support, ["runner.c", *(["multiply.c"] if multiplies else [])])),
            kernels=tuple(kernels),
            plans="\n".join([declared, *self._plans]),
        )

    def _emitted(self, node: Node, context: Context) -> tuple[Emitted, dict[Buffer, Value]]:
        launch, function = build_launch(node, context.facts, context.weights), Function()
        for kernel in launch.kernels:
            if isinstance(kernel, Nest):
                emit_nest(function, kernel)
            else:
                emit_contraction(function, kernel)
        return function.finish(), launch.buffers

    def _plan(self, stretch: Stretch, context: Context) -> list[Dim]:
        name, sizes, slots = f"plan{len(self._calls)}", _Sizes(), assign_slots(stretch)
        arrays = [*stretch.operands, *stretch.results]
        numbers = {value: number for number, value in enumerate([*arrays, *slots.of])}
        constants: dict[Weight, int] = {}
        steps, arguments, most = list[str](), list[int](), 1

        def number_of(buffer: Buffer, value: Value) -> int:
            if value not in context.weights:
                return numbers[value]
            key = context.weights[value], buffer.packed, buffer.transposed
            if key not in self._weights:
                self._weights[key] = Weight.of(key[0].read(), *key[1:])
            return constants.setdefault(self._weights[key], len(numbers) + len(constants))

        for node in stretch.nodes:
            kernel, values = self._emitted(node, context)
            function = self._kernels.setdefault(kernel.text, f"kernel{len(self._kernels)}")
            arguments += (number_of(buffer, values[buffer]) for buffer in kernel.buffers)
            arguments += map(sizes.exact, kernel.sizes)
            counts = len(kernel.buffers), len(kernel.sizes)
            most = max(most, *counts)
            condition = sizes.exact(context.condition(node))
            fields = function, condition, *map(sizes.amount, (kernel.work, kernel.scratch)), *counts
            steps.append(f"{{{', '.join(map(str, fields))}}},")
        tables = {
            "arguments": arguments,
            "bytes": [sizes.amount(bytes_of(value)) for value in numbers],
            "slots": list(slots.of.values()),
        }
        counted = len(sizes.positions), len(steps), slots.count, most
        listed = (*counted, len(arrays), len(slots.of), len(constants))
        self._plans += [
            *block(
                f"static void {name}_sizes(const int64_t *symbols, int64_t *sizes)",
                (f"sizes[{position}] = {text};" for text, position in sizes.positions.items()),
            ),
            "\n".join(block(f"static const ss_step {name}_steps[] =", steps)) + ";",
            *(_array(f"{name}_{table}", entries) for table, entries in tables.items()),
            f"const ss_plan {name} = {{{name}_sizes, {', '.join(map(str, listed))},",
            f"    {', '.join(f'{name}_{table}' for table in ('steps', *tables))}}};\n",
        ]
        self._calls.append(
            NativeCall(
                self._library,
                name,
                operand_count=len(stretch.operands),
                symbol_count=len(sizes.symbols),
                results=[Result(value.dtype, len(value.dims)) for value in stretch.results],
                weights=list(constants),
                kernels=[describe(node, "native") for node in stretch.nodes],
                origins=[culprit_of(node) for node in stretch.nodes],
                threads=self._threads,
            )
        )
        return [*sizes.symbols, *(dim for value in stretch.results for dim in value.dims)]
