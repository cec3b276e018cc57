"""The command line. Nothing here imports sympy or onnx until a command runs."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence

import typer

from symshape.base.errors import Error, Notice, ShapeError
from symshape.cli import terminal
from symshape.cli.commands import app
from symshape.cli.terminal import BAD_CALL, CONFLICT, INTERRUPTED


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    # A script saved on Windows leaves these on its words.
    words = [word.strip("\ufeff\r") for word in (sys.argv[1:] if arguments is None else arguments)]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", Notice)
            warnings.showwarning = terminal.warning_printer()
            return int(app(words or ["--help"], "symshape", standalone_mode=False) or 0)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        status = CONFLICT if isinstance(error, ShapeError) else BAD_CALL
        message = _describe(error)
        terminal.tell("error", message)
        if "--json" in words:
            terminal.print_json({"error": {"message": message, "status": status}})
        return status


def _describe(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "symshape"
        message = error.format_message().rstrip(".")
        if "extra argument" in message:
            message += ": repeat a flag for each value, and quote a value that has spaces"
        return f"{message} (see `{command} --help`)"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError):
        return str(error)
    return (
        f"a fault in symshape itself ({type(error).__name__}: {error}); "
        "PYTHONDEVMODE=1 shows where, for a bug report"
    )
