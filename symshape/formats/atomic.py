"""Writing a file or a folder so that a failure or Ctrl-C leaves the old one whole."""

from __future__ import annotations

import ctypes
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from symshape.base.errors import Error

_HERE, _EXCHANGE = -100, 2  # AT_FDCWD and RENAME_EXCHANGE


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once the block has ended without an error."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe cannot be replaced
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = _draft_of(target)
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """A new folder, which takes the place of `path` once the block has ended without an error.

    A mount point cannot be replaced, and the working folder should not be. There the new folder is
    made inside `path`, and its entries replace those of their names one by one.
    """
    try:
        target = Path(os.path.realpath(path))
        stays = os.path.ismount(target) or Path.cwd().is_relative_to(target)
        (draft := _draft_of(target / "entry" if stays else target)).mkdir(parents=True)
        try:
            yield draft
            if stays:
                for entry in sorted(draft.iterdir()):
                    _put(entry, target / entry.name)
            else:
                _put(draft, target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from None


def _draft_of(target: Path) -> Path:
    return target.with_name(f".symshape-{secrets.token_hex(8)}.tmp")


def _put(draft: Path, target: Path) -> None:
    """A folder that was there ends at `draft`, in one step if the file system can do that."""
    if not target.is_dir():
        draft.replace(target)
        return
    shutil.copymode(target, draft)
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename and not rename(_HERE, bytes(draft), _HERE, bytes(target), _EXCHANGE):
        return
    old = target.rename(_draft_of(target))
    try:
        draft.rename(target)
    finally:
        old.rename(draft if target.exists() else target)
