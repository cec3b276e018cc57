"""Linear quantisation, and products of quantised tensors."""

from collections.abc import Callable
from typing import Any

from symshape.ir.ops import registry
from symshape.ir.ops.conv import CONV
from symshape.ir.ops.empty import PROPAGATES, computes, fills
from symshape.ir.ops.registry import DTYPE
from symshape.ir.ops.traits import Trait

ZERO_POINT = computes("The bias alone, quantised, or the result's zero point without one.")


def quantised(plain: Callable[..., None]) -> Callable[..., None]:
    """A `define` that gives every op the trait."""

    def define(*arguments: Any, traits: Trait = Trait.NONE, **attributes: Any) -> None:
        plain(*arguments, traits=traits | Trait.QUANTISED, **attributes)

    return define


define = quantised(registry.define)

define(
    "QuantizeLinear",
    "x scale:U zero?:V -> y:V|output_dtype|uint8",
    PROPAGATES,
    axis=1,
    block_size=0,
    output_dtype=DTYPE,
    precision=DTYPE,
    saturate=1,
    traits=Trait.AS_STORED,
)
define(
    "DequantizeLinear",
    "x scale:F zero? -> y:output_dtype|F",
    PROPAGATES,
    axis=1,
    block_size=0,
    output_dtype=DTYPE,
    traits=Trait.AS_STORED,
)
define(
    "DynamicQuantizeLinear",
    "x:float32 -> y:uint8 scale?:float32 zero?:uint8",
    computes("The result is empty too, with scale 1 and zero point 0."),
)
define(
    "MatMulInteger",
    "a:I b:J a_zero?:I b_zero?:J -> y:int32",
    fills(0, (0, 1)),
    traits=Trait.CONTRACTION,
)
define("ConvInteger", "x:I w:J x_zero?:I w_zero?:J -> y:int32", fills(0, (0, 1)), **CONV)
define(
    "QLinearMatMul",
    "a a_scale:F a_zero b:U b_scale:F b_zero:U y_scale:F y_zero:V -> y:V",
    computes("Every element is the result's zero point."),
    traits=Trait.AS_STORED,
)
define(
    "QLinearConv",
    "x:I x_scale:F x_zero:I w:J w_scale:F w_zero:J y_scale:F y_zero:V bias?:int32 -> y:V",
    ZERO_POINT,
    **CONV,
)
