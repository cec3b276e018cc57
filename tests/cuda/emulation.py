"""Running CUDA C on the host, with the text and the launch sizes that a GPU would get."""

import ctypes
import re
import subprocess
import tempfile
from collections import ChainMap
from functools import cache
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
KERNEL = re.compile(r"^SS_KERNEL void (\w+)\((.*?)\) \{\n.*?^\}\n", re.MULTILINE | re.DOTALL)
_PLAIN_MATH = "-D_GLIBCXX_INCLUDE_NEXT_C_HEADERS"  # C++'s own math.h is most of a small build
_FLAGS = ("-std=c++17", "-fPIC", "-ffp-contract=off", _PLAIN_MATH, f"-I{HERE}")
_ELEMENTS = {"float": "float32", "double": "float64", "ss_half": "float16"}

_waiting = {}  # kernels by header and name; the first launch builds them all at once
_built = {}


def split(source):
    """The header, and the text of each kernel by name."""
    header = source[: found.start()] if (found := KERNEL.search(source)) else source
    return header.rstrip() + "\n", {match[1]: match[0] for match in KERNEL.finditer(source)}


def merged(sources):
    """One source with the kernels of several, each once."""
    headers, kernels = zip(*map(split, sources), strict=True)
    (header,) = set(headers)
    return header + "".join(ChainMap(*kernels).values())


def _library(source, *flags, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        built, target = Path(folder, "unit.o"), Path(folder, "unit.so")
        command = ["g++", *_FLAGS, *flags, "-x", "c++", "-c", "-", "-o", built]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[:4000]
        subprocess.run(["g++", "-shared", built, "-o", target], check=True)
        return ctypes.CDLL(str(target), mode)


@cache
def _emulator():
    launch = _library((HERE / "emulator.cpp").read_text(), "-O1", mode=ctypes.RTLD_GLOBAL).launch
    launch.argtypes = ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_uint] * 3
    launch.restype = ctypes.c_char_p
    return launch


class Kernel:
    def __init__(self, header, name, text):
        self.header, self.name, self.text = header, name, text
        parameters = KERNEL.match(text)[2].replace("__restrict__", "").split(", ")
        self.types = [re.sub(r"\w+$", "", parameter).strip() for parameter in parameters]
        if (header, name) not in _built:
            _waiting.setdefault(header, {})[name] = self

    def _entry(self):
        arguments = ", ".join(f"({type_})a[{i}]" for i, type_ in enumerate(self.types))
        return (
            f'extern "C" void enter_{self.name}(const int64_t *a) {{ {self.name}({arguments}); }}'
        )

    def _function(self):
        if (self.header, self.name) not in _built:
            kernels = {self.name: self, **_waiting.pop(self.header, {})}
            texts = (f"{kernel.text}{kernel._entry()}\n" for kernel in kernels.values())
            source = "".join(['#include "emulator.h"\n', self.header, *texts])
            library = _library(source, "-fsanitize=alignment,null")
            _built.update({(self.header, name): library[f"enter_{name}"] for name in kernels})
        return _built[self.header, self.name]

    def launch(self, grid, block, arguments):
        """The arguments are NumPy's arrays and int64s. CUDA would not check their types."""
        x, y = (*grid, 1)[:2]
        assert 1 <= x < 1 << 31 and 1 <= y < 1 << 16 and len(grid) <= 2, f"a grid of {grid}"
        assert block == (int(re.search(r"#define SS_BLOCK (\d+)", self.header)[1]),)
        words = np.array([_word(*pair) for pair in zip(self.types, arguments, strict=True)], "i8")
        run = _emulator()  # first, since kernels link to it
        problem = run(self._function(), words.ctypes.data, x, y, *block)
        assert problem is None, f"{problem.decode()} in\n{self.text}"


def _word(type_, argument):
    if type_ == "int64_t":
        assert type(argument) is np.int64
        return argument
    element = type_.removeprefix("const ").strip(" *")
    stored = "uint8" if argument.dtype == bool else argument.dtype.name
    assert stored == _ELEMENTS.get(element, element.removesuffix("_t"))
    assert argument.flags.c_contiguous
    return argument.ctypes.data if argument.size else 0
