"""A program whose kernels run on a GPU: where its arrays come from, and where they go."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from symshape.ir.errors import Error
from symshape.runtime.cuda.device import find_cupy, to_device
from symshape.runtime.inputs import gpu_of
from symshape.runtime.program import Program, Timing, own

Function = Callable[..., Any]


def _each(change: Function, value: Any) -> Any:
    """Change an array, or those of a sequence or of a body's results."""
    if isinstance(value, list | tuple):
        return type(value)(_each(change, item) for item in value)
    return None if value is None else change(value)


def _arrays(values: Iterable[Any]) -> list[Any]:
    return [x for value in values for x in (value if isinstance(value, list | tuple) else [value])]


def _to_host(cupy: Any, x: Any) -> Any:
    return cupy.asnumpy(x) if isinstance(x, cupy.ndarray) else x


def _hosted(cupy: Any, kernel: Function) -> Function:
    """A NumPy kernel that takes device arrays too. An If only hands on its branch's results."""
    fetch = partial(_each, partial(_to_host, cupy))

    def fetching(body: Function) -> Function:
        return lambda *operands: fetch(body(*operands))

    def call(*operands: Any, **attrs: Any) -> Any:
        if "body" in attrs:
            attrs["body"] = fetching(attrs["body"])
        return kernel(*fetch(operands), **attrs)

    return call


class _Stream(NamedTuple):
    """A stream of torch's, in the CUDA stream protocol, which older releases of torch lack."""

    address: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


@contextmanager
def _as_caller(cupy: Any, arrays: Sequence[Any]) -> Iterator[Function | None]:
    """Work on the device and stream of these arrays. Gives what turns a result into their kind."""
    if not arrays:
        yield None
        return
    device, *others = sorted({gpu_of(x) or 0 for x in arrays})
    if others:
        raise Error(f"the inputs must be on one GPU, but are on {device} and {others[0]}")
    torch = sys.modules.get("torch")  # a caller who has tensors has imported it
    with ExitStack() as stack:
        stack.enter_context(cupy.cuda.Device(device))
        if torch is not None and any(isinstance(x, torch.Tensor) for x in arrays):
            stream = _Stream(torch.cuda.current_stream(device).cuda_stream)
            stack.enter_context(cupy.cuda.Stream.from_external(stream))
            yield torch.from_dlpack
        else:
            yield lambda x: x


class CudaProgram(Program):
    """Results are on the device if an input is, and else NumPy arrays."""

    def _load(self, log: list[Timing] | None = None) -> Callable[..., Sequence[Any]]:
        self._cupy = find_cupy()
        return self._module.load(log, partial(_hosted, self._cupy))

    def _invoke(self, run: Callable[..., Sequence[Any]], values: list[Any]) -> list[Any]:
        cupy, inputs = self._cupy, self._module.inputs
        try:
            with _as_caller(cupy, [x for x in _arrays(values) if gpu_of(x) is not None]) as export:
                arrays = [
                    item.accept(x, self._adopt) for item, x in zip(inputs, values, strict=True)
                ]
                results, given = self._results(run, arrays), set(map(id, _arrays(arrays)))
                if export is None:
                    return [own(_each(partial(_to_host, cupy), x), given) for x in results]
                return [_each(partial(self._deliver, export, given), x) for x in results]
        except (RuntimeError, MemoryError) as error:  # how CuPy reports the driver's errors
            raise Error(f"the GPU failed: {error}") from error

    def _adopt(self, x: Any) -> Any:
        return x if isinstance(x, self._cupy.ndarray) else self._cupy.from_dlpack(x)

    def _deliver(self, export: Function, others: set[int], result: Any) -> Any:
        """A result that shares memory with no input or other result. Strings stay on the host."""
        if not isinstance(result, self._cupy.ndarray) and result.dtype.kind not in "biufc":
            return own(result, others)
        array = result.copy() if id(result) in others else result
        others.add(id(result))
        return export(to_device(self._cupy, array))
