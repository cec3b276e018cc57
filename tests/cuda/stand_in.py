"""The part of CuPy that symshape uses, over host memory and the emulator.

It is no more lenient than CuPy: host and device arrays do not mix, new memory holds rubbish, and an
empty array has no address. `events` lists what a GPU would have been asked to do.
"""

import math
import time
from types import SimpleNamespace
from typing import NamedTuple

import emulation
import numpy as np

_FENCE = 256  # bytes on each side of an allocation, which is aligned to as many
_RUBBISH = 0xFF  # NaN, or -1


class Work(NamedTuple):
    kind: str  # "launch", "matmul", "memset", "copy", "upload" or "download"
    device: int
    stream: int
    grid: tuple = ()


events = []
_current = SimpleNamespace(device=0, stream=0)


def _note(kind, *arrays, grid=()):
    assert all(x.device.id == _current.device for x in arrays), "an array of another device"
    events.append(Work(kind, _current.device, _current.stream, grid))


class ndarray:
    def __init__(self, elements, fences, device):
        self._elements, self._fences, self.device = elements, fences, device
        self.shape, self.dtype, self.flags = elements.shape, elements.dtype, elements.flags
        self.ndim, self.size = elements.ndim, elements.size
        self.data = SimpleNamespace(ptr=elements.ctypes.data)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, *, stream=None):
        return self

    def __dlpack_device__(self):
        return 2, self.device.id

    def __getitem__(self, index):
        return ndarray(self._elements[index], self._fences, self.device)

    def reshape(self, shape):
        return ndarray(self._elements.reshape(shape, copy=False), self._fences, self.device)

    def copy(self, order="C"):
        _note("copy", self)
        return _holding(self._elements)

    def item(self):
        return asnumpy(self).item()


def empty(shape, dtype=float):
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {dtype}")
    size = math.prod(np.atleast_1d(shape).tolist()) * dtype.itemsize
    memory = np.full(size + 3 * _FENCE, _RUBBISH, np.uint8)
    start = _FENCE + -memory.ctypes.data % _FENCE
    elements = memory[start : start + size].view(dtype).reshape(shape)
    return ndarray(elements, (memory[:start], memory[start + size :]), Device(_current.device))


def _holding(elements):
    result = empty(elements.shape, elements.dtype)
    result._elements[...] = elements
    return result


def zeros(shape, dtype=float):
    _note("memset")
    return _holding(np.zeros(shape, dtype))


def asarray(a, dtype=None, order=None, *, blocking=False):
    _note("upload")
    return _holding(np.asarray(a, dtype))


def asnumpy(a):
    _note("download", a)
    return a._elements.copy()


def from_dlpack(array):
    assert array.__dlpack_device__()[0] == 2
    return array.__dlpack__(stream=_current.stream or 1)[...]


def matmul(x1, x2):
    _note("matmul", x1, x2)
    assert x1.dtype == x2.dtype and x1.dtype.kind == "f" and x1.size and x2.size
    return _holding(np.matmul(x1._elements, x2._elements))


class RawModule:
    def __init__(self, code=None, *, options=()):
        assert isinstance(code, str) and isinstance(options, tuple)
        self._header, self._kernels = emulation.split(code)

    def get_function(self, name):
        kernel, device = emulation.Kernel(self._header, name, self._kernels[name]), _current.device

        def launch(grid, block, args):
            assert all(type(x) is tuple for x in (grid, block, args)) and device == _current.device
            assert not any(isinstance(x, np.ndarray) for x in args), "a host array"
            arrays = [x for x in args if isinstance(x, ndarray)]
            _note("launch", *arrays, grid=grid)
            kernel.launch(grid, block, [getattr(x, "_elements", x) for x in args])
            fences = (fence for x in arrays for fence in x._fences)
            assert all(f.min() == _RUBBISH for f in fences), f"a stray write in\n{kernel.text}"

        return launch


class Device:
    def __init__(self, device=None):
        self.id = device

    def __enter__(self):
        self._before, _current.device = _current.device, self.id
        return self

    def __exit__(self, *error):
        _current.device = self._before


class Stream:
    def __init__(self):
        self.ptr = id(self)

    @classmethod
    def from_external(cls, obj):
        stream = cls()
        version, stream.ptr = obj.__cuda_stream__()
        assert version == 0
        return stream

    def __enter__(self):
        self._before, _current.stream = _current.stream, self.ptr
        return self

    def __exit__(self, *error):
        _current.stream = self._before

    def record(self):
        return SimpleNamespace(time=time.perf_counter(), synchronize=lambda: None)

    def synchronize(self):
        pass


class CompileException(Exception):
    pass


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    compiler=SimpleNamespace(CompileException=CompileException),
    runtime=SimpleNamespace(getDeviceCount=lambda: 2, getDevice=lambda: _current.device),
    get_current_stream=Stream,
    get_elapsed_time=lambda start_event, end_event: 1000 * (end_event.time - start_event.time),
)
