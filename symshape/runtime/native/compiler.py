"""The system's C compiler."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from symshape.base.errors import Error
from symshape.runtime.native import cache as disk

# No flag may change a value: contraction is off, so that a loop's tail rounds as its body does.
_FLAGS = (
    *("-std=gnu11", "-O3", "-fPIC", "-fwrapv", "-ffp-contract=off"),
    *("-fno-math-errno", "-fno-trapping-math", "-fno-semantic-interposition"),
)
_HOST = dict.fromkeys(("x86_64", "amd64"), ("-march=native", "-mprefer-vector-width=512"))
_PROBE = """#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#ifdef _OPENMP
#include <omp.h>
int probe(void) { return omp_pause_resource_all(omp_pause_soft); }
#endif
"""


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str  # its predefined macros, which name its version and the CPU's features

    def run(self, *arguments: str | Path) -> str:
        try:
            done = subprocess.run(
                [*self.command, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            name = self.command[0]
            raise Error(f"no C compiler: cannot run {name!r} ({error.strerror}); set CC") from None
        if done.returncode:
            raise Error(f"the C compiler {self.command[0]!r} failed: {done.stderr.strip()[:2000]}")
        return done.stdout

    def compile(self, source: str, target: Path) -> None:
        """From a file, since a child that is forked meanwhile would keep a pipe open."""
        (written := target.with_suffix(".c")).write_text(source, "utf-8")
        self.run("-c", written, "-o", target)

    def link(self, objects: list[Path], target: Path) -> None:
        self.run("-shared", *objects, "-lm", "-o", target)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A `TemporaryDirectory` would also be removed by any forked child, as that exits."""
    folder = tempfile.mkdtemp(prefix="symshape-")
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def find_compiler() -> Compiler:
    """`CC`, else `cc`, with the flags in `SYMSHAPE_CFLAGS` after our own."""
    return _probed(os.environ.get("CC", "").strip() or "cc", os.environ.get("SYMSHAPE_CFLAGS", ""))


@cache
def _probed(name: str, extra: str) -> Compiler:
    try:
        program, flags = shlex.split(name), shlex.split(extra)
    except ValueError as error:
        raise Error(f"cannot read CC or SYMSHAPE_CFLAGS: {error}") from None
    host = _HOST.get(platform.machine().lower(), ("-mcpu=native",))
    command = (*program, *_FLAGS, *host, *flags)
    macros = Compiler(command, "").run("-dM", "-E", "-x", "c", "-")
    identity = disk.key_of(*command, *sorted(macros.splitlines()))
    with suppress(Error):
        return _linking(Compiler((*command, "-fopenmp"), f"{identity} threaded"))
    return _linking(Compiler(command, identity))


def _linking(compiler: Compiler) -> Compiler:
    """The compiler, if it can build a library: one without the C library's files still runs."""
    if disk.read(key := disk.key_of(compiler.identity)) is None:
        with scratch_folder() as scratch:
            (source := scratch / "probe.c").write_text(_PROBE)
            compiler.link([source], scratch / "probe.so")
        disk.write(key, [b"It links"])
    return compiler
