"""Results go to standard output; errors, notices and progress to standard error."""

from __future__ import annotations

import io
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import typer

from symshape.base.wording import printable

CONFLICT, BAD_CALL, INTERRUPTED = 1, 2, 130
PATIENCE = 1.0  # seconds of work before progress shows
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def _interactive(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _styled(text: str, stream: TextIO, colour: str | None = None) -> str:
    plain = not _interactive(stream) or os.environ.get("NO_COLOR")
    return text if plain else typer.style(text, fg=colour, bold=True)


def write(text: str) -> None:
    """Print text as it is. A reader that has left, such as `head`, is no failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text.removesuffix("\n"), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_text(text: str) -> None:
    """Print a result. A line that starts at the margin is a heading."""
    lines = map(printable, text.split("\n"))
    write("\n".join(_styled(line, sys.stdout) if line[:1].strip() else line for line in lines))


def print_json(data: Any) -> None:
    write(json.dumps(data, indent=2, allow_nan=False))


def print_result(data: Any, text: str, as_json: bool) -> None:
    if as_json:
        print_json(data)
    else:
        print_text(text)


def tell(kind: str, message: str) -> None:
    """One line on standard error."""
    label = _styled(f"{kind}:", sys.stderr, _COLOURS[kind])
    print(label, printable(message), file=sys.stderr, flush=True)


def warning_printer() -> Callable[..., None]:
    """A `warnings.showwarning` that prints each message once, with no source line."""
    seen: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            tell("warning", str(message))

    return show


@contextmanager
def progress(activity: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal once work has taken a while. Yields a way to relabel it."""
    if not _interactive(sys.stderr):
        yield lambda activity: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(file=sys.stderr, color_system=None if os.environ.get("NO_COLOR") else "auto")
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    display = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = display.add_task(printable(activity), total=None)
    timer = threading.Timer(PATIENCE, display.start)
    timer.start()
    try:
        yield lambda activity: display.update(task, description=printable(activity))
    finally:
        timer.cancel()
        timer.join()
        display.stop()
