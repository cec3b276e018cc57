"""The errors that symshape raises on purpose."""

from __future__ import annotations


class Error(Exception):
    """Anything that symshape refuses: a bad file, call, graph or input."""


class ShapeError(Error):
    """Shapes conflict, while a graph is built or analysed or when it runs."""


class LimitError(Error):
    """A model is past one of the limits in `symshape.base.limits`."""


class Notice(UserWarning):
    """Something a user should know, though the work goes on."""
