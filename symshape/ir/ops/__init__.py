"""One version-free set of ops: ONNX's, each in its newest form, and a few of our own.

Each module of this package defines one family, and has a twin in `infer.rules` and in
`runtime.kernels`.
"""

from symshape.base.families import import_families
from symshape.ir.ops.registry import OPS, Op, data_operands, has_trait, static_operands
from symshape.ir.ops.traits import Trait

import_families(__name__)

__all__ = ["OPS", "Op", "Trait", "data_operands", "has_trait", "static_operands"]
