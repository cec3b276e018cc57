"""Generated C, built through the cache and loaded."""

from __future__ import annotations

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from symshape.base.errors import Error
from symshape.runtime.native import cache
from symshape.runtime.native.compiler import Compiler, find_compiler, scratch_folder
from symshape.runtime.native.loader import open_library

_MOST_UNITS = 16
_loaded: dict[str, ctypes.CDLL] = {}


@dataclass(frozen=True)
class Sources:
    header: str = ""
    support: tuple[str, ...] = ()  # the same in every program, so each is built once
    kernels: tuple[str, ...] = ()
    kernel_names: tuple[str, ...] = ()
    plan: str = ""

    def kernel_table(self, storage: str = "extern") -> str:
        """Declares the kernels, and lists them by the numbers that the plan calls them by."""
        declared = "".join(f"{storage} ss_kernel {name};\n" for name in self.kernel_names)
        listed = ", ".join(self.kernel_names or "0")
        return f"{declared}ss_kernel *const ss_kernels[] = {{{listed}}};\n"

    def text(self) -> str:
        """One file that compiles alone."""
        return "\n".join(
            [self.header, *self.kernels, self.kernel_table(), self.plan, *self.support]
        )


def _object(compiler: Compiler, source: str, target: Path, reused: bool) -> Path:
    key = cache.key_of(compiler.identity, source)
    if reused and (built := cache.read(key)):
        target.write_bytes(built)
        return target
    compiler.compile(source, target)
    if reused:
        cache.write(key, [target.read_bytes()])
    return target


def _build(compiler: Compiler, sources: Sources, target: Path) -> None:
    workers = min(os.cpu_count() or 1, _MOST_UNITS)
    # Dealing the kernels out by length gives each unit about as much to do.
    pieces = [*sorted(sources.kernels, key=len), sources.kernel_table() + sources.plan]
    count = max(1, min(workers, len(sources.kernels)))
    units = [*("\n".join(pieces[start::count]) for start in range(count)), *sources.support]

    def build(number: int) -> Path:
        source = f"{sources.header}\n{units[number]}"
        return _object(compiler, source, target.with_name(f"{number}.o"), reused=number >= count)

    with ThreadPoolExecutor(workers) as pool:
        compiler.link(list(pool.map(build, range(len(units)))), target)


def load(sources: Sources) -> ctypes.CDLL:
    """It builds under no lock, for which a child that is forked meanwhile would wait for ever."""
    compiler = find_compiler()
    key = cache.key_of(compiler.identity, sources.text())
    if key in _loaded:
        return _loaded[key]
    try:
        # A private copy is loaded, so that nothing done to the cache can reach running code.
        with scratch_folder() as scratch:
            target = scratch / f"{key}.so"
            if built := cache.read(key):
                target.write_bytes(built)
            else:
                _build(compiler, sources, target)
                cache.write(key, [target.read_bytes()])
            library = open_library(str(target))
    except OSError as error:
        raise Error(f"cannot build native code in the temporary folder: {error}") from None
    if not _loaded and hasattr(os, "register_at_fork"):
        os.register_at_fork(before=library.ss_release_threads)
    return _loaded.setdefault(key, library)
