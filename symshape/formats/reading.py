"""Reading a model's file, with a message for each way in which it may not be one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from symshape.ir.errors import Error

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
    if not data:
        raise Error(f"{path} is empty")
    if data.startswith(_LFS_POINTER):
        raise Error(f"{path} is a Git LFS pointer: fetch the real file with `git lfs pull`")
    return data


def read_text(path: Path) -> str:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text: see byte {error.start}") from None
    if "\0" in text:
        raise Error(f"{path} is not UTF-8 text: it has a NUL byte")
    return text.replace("\r\n", "\n").replace("\r", "\n")
