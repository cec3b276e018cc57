"""Reading a model's file, with a message for each way in which it may not be one."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from symshape.base.errors import Error

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to read `path` as an `Error`."""
    try:
        yield
    except IsADirectoryError:
        raise Error(f"{path} is a folder: give the model file in it") from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise Error(f"cannot read {path}: there is not enough memory") from None


def read_bytes(path: Path) -> bytes:
    with reading(path):
        data = path.read_bytes()
    refuse_placeholder(path, data)
    return data


def refuse_placeholder(path: Path, start: bytes) -> None:
    """An `Error` if a file that starts with these bytes only stands in for the real one."""
    if not start:
        raise Error(f"{path} is empty")
    if start.startswith(_LFS_POINTER):
        raise Error(f"{path} is a Git LFS pointer: fetch the real file with `git lfs pull`")


def read_text(path: Path) -> str:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text: see byte {error.start}") from None
    if "\0" in text:
        raise Error(f"{path} is not UTF-8 text: it has a NUL byte")
    return text.replace("\r\n", "\n").replace("\r", "\n")


class HeldFile:
    """Held open, so that its weights outlive a rename, a removal or an atomic overwrite."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path.open("rb")
        weakref.finalize(self, self._file.close)
        self._stamp = self._current_stamp()

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    @property
    def size(self) -> int:
        return self._stamp[0]

    def mapped(self) -> mmap.mmap:
        if self._current_stamp() != self._stamp:
            raise Error(f"{self.path} has changed since it was loaded: load it again")
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    def read(self, start: int, end: int) -> bytes:
        if not self.size:  # an empty file cannot be mapped
            return b""
        with reading(self.path), self.mapped() as data:
            return data[start:end]
