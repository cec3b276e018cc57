"""NVIDIA's run-time compiler, from its own package. It needs no GPU."""

import ctypes
from functools import cache
from importlib.metadata import files

import emulation

from symshape.runtime.cuda.device import OPTIONS


@cache
def _nvrtc():
    paths = {path.name: path.locate() for path in files("nvidia-cuda-nvrtc")}
    # The compiler opens its built-ins by name, and finds them if they are loaded.
    for prefix in ("libnvrtc-builtins.so", "libnvrtc.so"):
        library = ctypes.CDLL(next(path for name, path in paths.items() if name.startswith(prefix)))
    return library


def _fetch(program, what):
    size = ctypes.c_size_t()
    getattr(_nvrtc(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    getattr(_nvrtc(), f"nvrtcGet{what}")(program, text := ctypes.create_string_buffer(size.value))
    return text.raw


def compiled(source, architecture, *more, what="CUBIN"):
    """Machine code, or PTX, with the options that CuPy would use."""
    options = [x.encode() for x in (*OPTIONS, "-ftz=true", f"-arch={architecture}", *more)]
    program, nvrtc = ctypes.c_void_p(), _nvrtc()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)
    try:
        listed = (ctypes.c_char_p * len(options))(*options)
        failed = nvrtc.nvrtcCompileProgram(program, len(options), listed)
        assert not failed, _fetch(program, "ProgramLog").decode()[:4000]
        return _fetch(program, what)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def assert_compiles(source, optimise=True):
    """Each kernel is in the machine code for Ampere, and for Hopper."""
    names = emulation.split(source)[1]
    assert names
    for architecture in ("sm_80", "sm_90"):
        code = compiled(source, architecture, *([] if optimise else ["--Ofast-compile=max"]))
        assert all(f".text.{name}".encode() in code for name in names)
