"""A compiled program, as its callers see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from symshape.base.errors import Error
from symshape.runtime.info import KERNEL_FAULTS, NO_NODE, Timing
from symshape.runtime.inputs import OnDeviceError, in_order
from symshape.runtime.module import Log, Module
from symshape.runtime.recycling import Lease

_OWNERS = (type(None), Lease)  # the base of an array that is no view of another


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

    def __init__(self, module: Module, backend: str, source: str) -> None:
        self.backend = backend
        self.kernels = tuple(module.info.kernels)
        self.source = source
        self._module, self._inputs = module, module.info.inputs
        self._ready_forms = [item.ready_form() for item in self._inputs]
        self._run = module.load()

    @property
    def input_names(self) -> list[str]:
        return [item.name for item in self._inputs]

    @property
    def output_names(self) -> list[str]:
        return list(self._module.info.output_names)

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """The outputs, in order, for arrays given by input name."""
        return self._logged(inputs, None)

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
        self._logged(inputs, log)
        return log

    def _logged(self, inputs: Mapping[str, Any], log: Log) -> list[Any]:
        try:
            return self._invoke(in_order(self._inputs, inputs), log)
        except KERNEL_FAULTS as fault:
            raise self._module.info.failure(NO_NODE, fault) from fault
        except OnDeviceError:
            if self._for_device is None:
                raise
        return self._for_device()._logged(inputs, log)

    def _invoke(self, values: list[Any], log: Log) -> list[Any]:
        forms = [type(x) is np.ndarray and (x.dtype, x.ndim) for x in values]
        if forms == self._ready_forms:
            given = set(map(id, values))
        else:
            values = [item.accept(x) for item, x in zip(self._inputs, values, strict=True)]
            given = {id(x) for v in values for x in (v if isinstance(v, list) else [v])}
        return [own(result, given) for result in self._run(values, log)]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._module, self.backend, self.source)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name}: {type_}" for name, type_ in self._inputs)
        return f"<Program ({inputs}) on {self.backend}, {len(self.kernels)} kernels>"
