"""Shape inference: facts and their prover, a rule per op, and the requirements that rules state."""

from symshape.infer import rules
from symshape.infer.builder import Builder
from symshape.infer.facts import Facts
from symshape.infer.forward import infer

__all__ = ["Builder", "Facts", "infer", "rules"]
