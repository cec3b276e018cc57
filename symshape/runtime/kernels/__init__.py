"""A NumPy kernel for each op, one family to a module: the reference for the other back ends."""

from symshape.base.families import import_families
from symshape.runtime.kernels.registry import KERNELS

import_families(__name__)

__all__ = ["KERNELS"]
