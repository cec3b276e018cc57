"""The array functions, a file for each family of ops."""

from symshape.dsl.registry import FUNCTIONS
from symshape.ir.families import import_families

import_families(__name__)

__all__ = ["FUNCTIONS"]
