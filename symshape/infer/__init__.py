"""Shape inference: a rule for each op, and the requirements that rules state."""

from symshape.infer import rules
from symshape.infer.builder import Builder
from symshape.infer.forward import infer

__all__ = ["Builder", "infer", "rules"]
