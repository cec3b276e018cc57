"""Ops written in terms of simpler ones.

Native code, gradients and export all expand an op that they have no form of their own for.
"""

from symshape.base.families import import_families
from symshape.rewriting.decompositions.registry import COMPOSITES, expand

import_families(__name__)

__all__ = ["COMPOSITES", "expand"]
