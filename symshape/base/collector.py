"""Keeping Python's cycle collector out of the way while a large graph is built."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()  # a signal handler or a finaliser may analyse a model too
_pauses = 0
_was_on = False


@contextmanager
def collector_paused() -> Iterator[None]:
    """Nearly every new object stays alive, so looking for garbage takes time and frees nothing.

    The collector belongs to the process: the last pause to end, in whichever thread, restores what
    the first one found.
    """
    global _pauses, _was_on
    with _lock:
        _pauses += 1
        if _pauses == 1:
            _was_on = gc.isenabled()
            gc.disable()
    try:
        yield
    finally:
        with _lock:
            if _pauses == 1 and _was_on:
                gc.enable()
            _pauses -= 1
