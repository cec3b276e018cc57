"""The per-user disk cache. An entry is whole or absent, and the oldest go when it is full."""

from __future__ import annotations

import hashlib
import mmap
import os
import tempfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

MOST_BYTES = 8 << 30
_SUFFIX = ".entry"
_CHECK_BYTES = 4


def folder() -> Path:
    return Path(os.environ.get("SYMSHAPE_CACHE") or platformdirs.user_cache_dir("symshape"))


def key_of(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def read(key: str) -> memoryview | None:
    """None for an entry that is absent, cut short or otherwise damaged.

    It is mapped, so weights are used in place and processes share them. An entry is only ever
    replaced or removed, which leaves a mapping as it was.
    """
    path = folder() / f"{key}{_SUFFIX}"
    try:
        with path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):  # an empty file cannot be mapped
        return None
    with suppress(OSError, AttributeError):  # only Linux has them
        mapping.madvise(mmap.MADV_HUGEPAGE)
    content, check = memoryview(mapping)[:-_CHECK_BYTES], mapping[-_CHECK_BYTES:]
    if not content or zlib.crc32(content) != int.from_bytes(check):
        return None
    with suppress(OSError):
        path.touch()
    return content


def write(key: str, chunks: Iterable[bytes | memoryview]) -> None:
    """A cache that cannot be written only costs time, so that is no error."""
    with suppress(OSError):
        (root := folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", root)
        try:
            with open(handle, "wb") as file:
                check = 0
                for chunk in chunks:
                    file.write(chunk)
                    check = zlib.crc32(chunk, check)
                file.write(check.to_bytes(_CHECK_BYTES))
            os.replace(draft, root / f"{key}{_SUFFIX}")
        finally:
            Path(draft).unlink(missing_ok=True)
        _trim(root)


def _trim(root: Path) -> None:
    entries = [(path.stat(), path) for path in root.glob(f"*{_SUFFIX}")]
    newest, *older = sorted(entries, key=lambda entry: -entry[0].st_mtime)
    total = newest[0].st_size  # it stays, however large
    for status, path in older:
        total += status.st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
