"""Generated C, built through the cache and loaded."""

from __future__ import annotations

import ctypes
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from symshape.ir.errors import Error
from symshape.runtime.native import cache
from symshape.runtime.native.compiler import Compiler, find_compiler
from symshape.runtime.recycling import Recycler

_MOST_UNITS = 16
_IDLE_SPINS = "15000"
_loaded: dict[str, ctypes.CDLL] = {}


@dataclass(frozen=True)
class Sources:
    header: str = ""
    support: tuple[str, ...] = ()  # the same in every program, so each is built once
    kernels: tuple[str, ...] = ()
    plans: str = ""

    def text(self) -> str:
        """One file that compiles alone."""
        return "\n".join([self.header, *self.kernels, self.plans, *self.support])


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
    pieces = [*sorted(sources.kernels, key=len), sources.plans]
    count = max(1, min(workers, len(sources.kernels)))
    units = [*("\n".join(pieces[start::count]) for start in range(count)), *sources.support]

    def build(number: int) -> Path:
        source = f"{sources.header}\n{units[number]}"
        return _object(compiler, source, target.with_name(f"{number}.o"), reused=number >= count)

    with ThreadPoolExecutor(workers) as pool:
        compiler.link(list(pool.map(build, range(len(units)))), target)


def _opened(path: Path) -> ctypes.CDLL:
    """libgomp reads its settings as it loads. By default an idle thread spins for milliseconds, and
    on a busy machine it does so on the core that the other thread is waiting for."""
    if os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        return ctypes.CDLL(str(path))
    os.putenv("GOMP_SPINCOUNT", _IDLE_SPINS)
    try:
        return ctypes.CDLL(str(path))
    finally:
        os.unsetenv("GOMP_SPINCOUNT")


def load(sources: Sources) -> ctypes.CDLL:
    compiler = find_compiler()
    key = cache.key_of(compiler.identity, sources.text())
    if key in _loaded:
        return _loaded[key]
    try:
        # A private copy is loaded, so that nothing done to the cache can reach running code.
        with tempfile.TemporaryDirectory(prefix="symshape-") as scratch:
            target = Path(scratch, f"{key}.so")
            if built := cache.read(key):
                target.write_bytes(built)
            else:
                _build(compiler, sources, target)
                cache.write(key, [target.read_bytes()])
            library = _opened(target)
    except OSError as error:
        raise Error(f"cannot build native code in the temporary folder: {error}") from None
    library.ss_run.argtypes = ctypes.c_void_p, ctypes.c_char_p
    if not _loaded:
        os.register_at_fork(before=library.ss_release_threads)
    return _loaded.setdefault(key, library)


class Library:
    """The code and the memory that a program's calls share. It pickles as its sources."""

    def __init__(self, sources: Sources | None = None) -> None:
        self.sources = sources or Sources()
        self.idle_arenas: list[Any] = []
        self.results = Recycler()

    @cached_property
    def code(self) -> ctypes.CDLL:
        return load(self.sources)

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.sources,)
