"""Ops that run bodies."""

from symshape.ir.ops.empty import computes
from symshape.ir.ops.registry import INTS, STRS, Attribute, define, required
from symshape.ir.ops.traits import Trait

# Inference fills these in, since a run of no trips has nothing else to tell it the stacked results'
# types: for each its dtype and the rank of one trip's part, and all of those parts' dims in a row.
STACKED = {"stacked_dtypes": STRS, "stacked_ranks": INTS, "stacked_dims": Attribute("dims")}
_NO_TRIPS = computes("With no trips, the initial values, and stacked results of length 0.")

define(
    "If",
    "condition:bool -> results*:any",
    computes("The condition must have one element."),
    bodies=("then_branch", "else_branch"),
    traits=Trait.CONTROL_FLOW,
)
define(
    "Loop",
    "most?:int64 condition?:bool carried*?:any -> results*:any",
    _NO_TRIPS,
    bodies=("body",),
    traits=Trait.CONTROL_FLOW,
    **STACKED,
)
define(
    "Scan",
    "operands*:_ -> results*:_",
    _NO_TRIPS,
    bodies=("body",),
    num_scan_inputs=required("int"),
    scan_input_axes=INTS,
    scan_input_directions=INTS,
    scan_output_axes=INTS,
    scan_output_directions=INTS,
    traits=Trait.CONTROL_FLOW,
    **STACKED,
)
define(
    "SequenceMap",
    "items:seq others*?:any -> results*:seq",
    computes("An empty sequence gives empty sequences."),
    bodies=("body",),
    traits=Trait.CONTROL_FLOW,
)

# Ours: nodes that are compiled as one kernel. The body reads its operands directly.
define(
    "Fused",
    "-> results*:_",
    computes("Whatever its body gives."),
    bodies=("body",),
    traits=Trait.KERNEL,
    kind=required("str", "loops", "matmul", "attention", "scatter"),
)
