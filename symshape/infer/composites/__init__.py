"""Ops written in terms of simpler ones.

Native code, gradients and export all expand an op that they have no form of their own for.
"""

from symshape.infer.composites.registry import COMPOSITES, expand
from symshape.ir.families import import_families

import_families(__name__)

__all__ = ["COMPOSITES", "expand"]
