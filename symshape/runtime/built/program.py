"""A built folder as a `Program`."""

from __future__ import annotations

import mmap
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from symshape.base.errors import Error
from symshape.runtime.built.calls import Handle, LibraryState
from symshape.runtime.built.manifest import Manifest, read_manifest
from symshape.runtime.program import Program, check_threads
from symshape.runtime.stream import Stream

if TYPE_CHECKING:
    from symshape.ir.types import Array
    from symshape.runtime.module import Run


def load_program(path: str | os.PathLike[str], threads: int | None = None) -> Program:
    """The program in a folder that `build` wrote. It needs no compiler, and starts at once."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected the path of a built folder, not {path!r:.60}")
    check_threads(threads)
    folder = Path(os.path.abspath(path))
    return BuiltProgram(BuiltModule(folder, read_manifest(folder), threads), "native", "")


class BuiltModule:
    gives_new_arrays = True

    def __init__(self, folder: Path, manifest: Manifest, threads: int | None) -> None:
        self.handle = Handle(folder, manifest, threads)
        self.info, self._folder = self.handle.info, folder
        # Mapped now, so that a pickle has this build whatever becomes of the folder.
        self._files = {
            name: _mapped(folder / name) for name in (manifest.library, manifest.weights)
        }

    def load(self) -> Run:
        handle = self.handle
        return lambda values, log, _: handle.call(values, log)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._folder, self.handle.manifest, self.handle.threads, self._files)


def _mapped(path: Path) -> Array:
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def _received(
    folder: Path, manifest: Manifest, threads: int | None, files: Mapping[str, Array]
) -> BuiltModule:
    """From the folder if this machine has it, so that its processes share the weights."""
    from symshape.runtime.native.compiler import scratch_folder  # too slow to import at the start

    with suppress(Error):
        return BuiltModule(folder, manifest, threads)
    with scratch_folder() as scratch:
        for name, content in files.items():
            content.tofile(scratch / name)
        return BuiltModule(scratch, manifest, threads)


class BuiltProgram(Program):
    _module: BuiltModule

    def _stream(self, first: Mapping[int, Any]) -> Stream:
        return Stream(self._module.info, LibraryState(self._module.handle), first)
