"""Paddle's ops in terms of ours, one family to a file."""

from symshape.base.families import import_families
from symshape.formats.paddle.op_writer import TRANSLATIONS

import_families(__name__)

__all__ = ["TRANSLATIONS"]
