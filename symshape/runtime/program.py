"""A compiled program: emitted Python that checks sizes and calls kernels."""

from __future__ import annotations

import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np

from symshape.ir.dims import Symbol
from symshape.ir.errors import Error, ShapeError
from symshape.ir.requirements import Origin, Requirement
from symshape.ir.types import Array, numpy_dtype
from symshape.runtime.inputs import Input, OnDeviceError, in_order
from symshape.runtime.kernels.registry import KERNELS, attribute_name
from symshape.runtime.recycling import Lease

_FILENAME = "<symshape program>"
_OWNERS = (type(None), Lease)  # the base of an array that is no view of another
# How NumPy, and so a kernel, objects to data.
_KERNEL_FAULTS = (ValueError, IndexError, TypeError, ArithmeticError, MemoryError)


class Kernel(NamedTuple):
    """One unit of work: the op, or ops, that it computes, the user's node, and who runs it."""

    op: str
    node: str
    backend: str


class Timing(NamedTuple):
    """A kernel that ran."""

    op: str
    node: str
    backend: str
    seconds: float


class Call(Protocol):
    """A stretch of the graph that another back end runs: operands and sizes in, results out."""

    def load(self, log: list[Timing] | None = None) -> Callable[..., Sequence[Any]]: ...


@dataclass
class Module:
    """Emitted Python, and the things that it refers to by number."""

    source: str = ""
    inputs: list[Input] = field(default_factory=list)
    output_names: list[str] = field(default_factory=list)
    constants: list[Array] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    symbols: dict[str, Symbol] = field(default_factory=dict)  # by their Python names
    origins: dict[int, Origin] = field(default_factory=dict)  # of the kernel on each line

    def load(
        self, log: list[Timing] | None = None, adapt: Callable[[Any], Any] = lambda call: call
    ) -> Callable[..., Sequence[Any]]:
        """The module's `run`. With a `log`, each kernel that runs is added to it."""
        kernels = {op: adapt(kernel.call) for op, kernel in KERNELS.items()}
        if log is not None:
            kernels = {op: self._timed(op, call, log) for op, call in kernels.items()}
        namespace: dict[str, Any] = {
            "ops": SimpleNamespace(**{attribute_name(op): call for op, call in kernels.items()}),
            "constants": self.constants,
            "calls": [call.load(log) for call in self.calls],
            "skipped": skipped,
            "violated": lambda index, known: self.requirements[index].violation(self._sizes(known)),
            "mismatched": lambda index, x, known: self.inputs[index].mismatch(
                x.shape, self._sizes(known)
            ),
        }
        exec(compile(self.source, _FILENAME, "exec"), namespace)
        return namespace["run"]  # type: ignore[no-any-return]

    def _sizes(self, variables: Mapping[str, Any]) -> dict[Symbol, int]:
        return {
            symbol: variables[name] for name, symbol in self.symbols.items() if name in variables
        }

    def _timed(self, op: str, call: Callable[..., Any], log: list[Timing]) -> Callable[..., Any]:
        def timed(*operands: Any, **attrs: Any) -> Any:
            origin = self.origins[sys._getframe(1).f_lineno]
            start = time.perf_counter()
            results = call(*operands, **attrs)
            log.append(Timing(op, origin.name, "numpy", time.perf_counter() - start))
            return results

        return timed

    def blame(self, error: Exception) -> Error:
        """A kernel's complaint, as an error that names the user's node."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == _FILENAME]
        origin = next((self.origins[n] for n in reversed(lines) if n in self.origins), "the run")
        kind = ShapeError if isinstance(error, ValueError) else Error
        return kind(f"{origin} failed: {str(error).strip() or type(error).__name__}")


def skipped(shape: tuple[int, ...], dtype: str) -> Array:
    """Stands for a result that is empty, or that nothing will read."""
    if 0 in shape:
        return np.empty(shape, numpy_dtype(dtype))
    return np.broadcast_to(np.zeros((), numpy_dtype(dtype)), shape)


def own(result: Any, others: set[int]) -> Any:
    """A result that shares memory with no input, constant or other result."""
    if result is None:
        return None
    if isinstance(result, list):
        return [own(item, others) for item in result]
    whole = type(result) is np.ndarray and isinstance(result.base, _OWNERS)
    if not whole or id(result) in others:
        return np.array(result, order="C")
    others.add(id(result))
    return result if result.flags.writeable else result.copy()


class Program:
    """A graph compiled once for all sizes. It may be called from many threads, and it pickles."""

    _for_device: Callable[[], Program] | None = None  # who takes inputs that are on a GPU

    def __init__(
        self, module: Module, backend: str, kernels: Sequence[Kernel], source: str
    ) -> None:
        self.backend = backend
        self.kernels = tuple(kernels)
        self.source = source
        self._module = module
        self._ready_forms = [item.ready_form() for item in module.inputs]
        self._run = self._load()

    def _load(self, log: list[Timing] | None = None) -> Callable[..., Sequence[Any]]:
        return self._module.load(log)

    @property
    def input_names(self) -> list[str]:
        return [item.name for item in self._module.inputs]

    @property
    def output_names(self) -> list[str]:
        return list(self._module.output_names)

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """The outputs, in order, for arrays given by input name."""
        try:
            return self._invoke(self._run, in_order(self._module.inputs, inputs))
        except OnDeviceError:
            if self._for_device is None:
                raise
        return self._for_device().run(inputs)

    def __call__(self, *arrays: Any, **named: Any) -> Any:
        """Like `run`, with arrays in input order. A single output is not wrapped in a tuple."""
        names = self.input_names
        if len(arrays) > len(names) or named.keys() & names[: len(arrays)]:
            raise Error(f"too many arrays for the inputs {names}")
        results = self.run(dict(zip(names, arrays, strict=False), **named))
        return results[0] if len(results) == 1 else tuple(results)

    def profile(self, inputs: Mapping[str, Any]) -> list[Timing]:
        """Run once, and list the kernels that ran. Those that had nothing to do are absent."""
        log: list[Timing] = []
        try:
            self._invoke(self._load(log), in_order(self._module.inputs, inputs))
            return log
        except OnDeviceError:
            if self._for_device is None:
                raise
        return self._for_device().profile(inputs)

    def _invoke(self, run: Callable[..., Sequence[Any]], values: list[Any]) -> list[Any]:
        forms = [type(x) is np.ndarray and (x.dtype, x.ndim) for x in values]
        if forms == self._ready_forms:
            given = set(map(id, values))
        else:
            values = [item.accept(x) for item, x in zip(self._module.inputs, values, strict=True)]
            given = {id(x) for v in values for x in (v if isinstance(v, list) else [v])}
        results = self._results(run, values)
        return [own(result, given) for result in results]

    def _results(self, run: Callable[..., Sequence[Any]], arrays: list[Any]) -> Sequence[Any]:
        try:
            with np.errstate(all="ignore"):
                return run(*arrays)
        except _KERNEL_FAULTS as error:
            raise self._module.blame(error) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._module, self.backend, self.kernels, self.source)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name}: {type_}" for name, type_ in self._module.inputs)
        return f"<Program ({inputs}) on {self.backend}, {len(self.kernels)} kernels>"
