"""Paddle's ops in terms of ours, one family to a file."""

from symshape.formats.paddle.step import TRANSLATIONS
from symshape.ir.families import import_families

import_families(__name__)

__all__ = ["TRANSLATIONS"]
