"""The array functions, a file for each family of ops."""

from symshape.base.families import import_families
from symshape.dsl.registry import FUNCTIONS

import_families(__name__)

__all__ = ["FUNCTIONS"]
