"""Gradients, from graph to graph: a rule for each primitive op, in a file for each family."""

from symshape.dsl.gradients.registry import differentiable_ops
from symshape.dsl.gradients.transform import grad, vjp
from symshape.ir.families import import_families

import_families(__name__)

__all__ = ["differentiable_ops", "grad", "vjp"]
