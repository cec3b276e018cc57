"""Ops in the forms that native code has: primitives, algorithms, and sizes that are bound first.

Unlike a decomposition, such a form has no gradient and is not for export.
"""

from symshape.base.families import import_families
from symshape.lower.lowerings.registry import LOWERINGS, lower_ops

import_families(__name__)

__all__ = ["LOWERINGS", "lower_ops"]
