"""Ops that make a tensor from attributes or sizes."""

from symshape.ir.dtypes import INT64
from symshape.ir.ops.empty import NO_OPERAND, PROPAGATES
from symshape.ir.ops.registry import DTYPE, INT, TENSOR, Attribute, define, required
from symshape.ir.ops.traits import Trait

define(
    "Constant",
    "-> y:_",
    NO_OPERAND,
    value=required("tensor"),
    traits=Trait.GENERATOR | Trait.LITERAL,
)
define(
    "ConstantOfShape",
    "shape!:int64 -> y:_",
    NO_OPERAND,
    value=TENSOR,
    traits=Trait.GENERATOR | Trait.GROWS,
)
define(
    "Shape",
    "x -> shape:int64",
    NO_OPERAND,
    start=0,
    end=INT,
    traits=Trait.GENERATOR | Trait.GIVES_SIZES,
)
define("Size", "x -> size:int64", NO_OPERAND, traits=Trait.GENERATOR | Trait.GIVES_SIZES)
define(
    "Range",
    "start! limit! delta! -> y",
    NO_OPERAND,
    stash_type=1,
    traits=Trait.GENERATOR | Trait.GROWS,
)
define(
    "EyeLike", "x -> y:dtype|T", PROPAGATES, dtype=DTYPE, k=0, traits=Trait.GENERATOR | Trait.GROWS
)

# Ours: one value in a symbolic shape, and a small tensor of formulas (conditions, if it is bool).
define(
    "Fill",
    "-> y:dtype",
    NO_OPERAND,
    shape=required("dims"),
    value=Attribute("number", 0),
    dtype=required("dtype"),
    traits=Trait.GENERATOR | Trait.LITERAL | Trait.GROWS,
)
define(
    "Sizes",
    "-> y:dtype",
    NO_OPERAND,
    values=required("dims"),
    shape=required("ints"),
    dtype=Attribute("dtype", INT64),
    traits=Trait.GENERATOR | Trait.LITERAL | Trait.GIVES_SIZES,
)
