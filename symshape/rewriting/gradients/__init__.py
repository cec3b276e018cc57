"""Gradients: a rule for each primitive op, in a file for each family."""

from symshape.base.families import import_families
from symshape.rewriting.gradients.registry import RULES, differentiable_ops

import_families(__name__)

__all__ = ["RULES", "differentiable_ops"]
