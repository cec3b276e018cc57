"""The fused float ops that onnxruntime's optimisers write."""

from typing import Any

from symshape.ir.dtypes import FLOAT32
from symshape.ir.ops import registry
from symshape.ir.ops.conv import CONV
from symshape.ir.ops.elementwise import ONE_WAY
from symshape.ir.ops.empty import PROPAGATES, Empty, computes, fills
from symshape.ir.ops.registry import FLOAT, FLOATS, INT, STR, Attribute, choice, required
from symshape.ir.ops.traits import Trait


def define(names: str, signature: str, empty: Empty, /, **attributes: Any) -> None:
    qualified = " ".join(f"com.microsoft.{name}" for name in names.split())
    registry.define(qualified, signature, empty, **attributes)


_STATISTICS = computes("The result is empty too; the saved statistics of an empty row are nan.")
_ACTIVATED = computes("The activation of the bias alone.")
BIAS_ALONE = computes("The bias alone, or 0 without one.")
_SKIPPED = "y:F mean?:float32 inverse_deviation?:float32 total?:F"

define("Gelu", "x:F -> y:F", PROPAGATES, traits=Trait.ELEMENTWISE)
define("FastGelu", "x:F bias?:F -> y:F", PROPAGATES, traits=ONE_WAY)
define("BiasGelu", "x:F bias:F -> y:F", PROPAGATES, traits=ONE_WAY)
define("BiasSplitGelu", "x:F bias:F -> y:F", PROPAGATES)
define("GemmFastGelu", "a:F b:F bias?:F -> y:F", _ACTIVATED)
define("NhwcConv", "x:F w:F bias?:F -> y:F", BIAS_ALONE, **CONV)
define("QuickGelu", "x:F -> y:F", PROPAGATES, alpha=1.702, traits=Trait.ELEMENTWISE)
define("BiasAdd", "x:F bias:F skip:F -> y:F", PROPAGATES, traits=ONE_WAY)
define(
    "FusedMatMul",
    "a:F b:F -> y:F",
    fills(0, (0, 1)),
    alpha=1.0,
    transA=0,
    transB=0,
    transBatchA=0,
    transBatchB=0,
    traits=Trait.CONTRACTION,
)
define(
    "FusedGemm",
    "a:F b:F c?:F -> y:F",
    _ACTIVATED,
    alpha=1.0,
    beta=1.0,
    transA=0,
    transB=0,
    activation=STR,
    activation_alpha=FLOAT,
    activation_beta=FLOAT,
    activation_gamma=FLOAT,
)
define(
    "FusedConv",
    "x:F w:F bias?:F skip?:F -> y:F",
    _ACTIVATED,
    **CONV,
    activation=STR,
    activation_params=FLOATS,
)
define(
    "SkipLayerNormalization",
    f"x:F skip:F scale:G shift?:G bias?:G -> {_SKIPPED}",
    _STATISTICS,
    epsilon=1e-12,
)
define(
    "SkipSimplifiedLayerNormalization",
    f"x:F skip:F scale:G bias?:G -> {_SKIPPED}",
    _STATISTICS,
    epsilon=1e-12,
)
define(
    "EmbedLayerNormalization",
    "ids:I segment_ids?:I words:F positions:F segments?:F scale:F shift:F mask?:I position_ids?:I"
    " -> y:F lengths?:int32 total?:F",
    computes("The result is empty too, and the lengths are 0."),
    epsilon=1e-12,
    mask_index_type=INT,
)
_GROUPED: dict[str, Any] = {
    "groups": required("int"),
    "activation": required("int", 0, 1),
    "channels_last": choice(1, 0),
    "epsilon": 1e-5,
}
define("GroupNorm", "x:F scale:G shift:G -> y:F", PROPAGATES, **_GROUPED)
define(
    "SkipGroupNorm", "x:F scale:G shift:G skip:F bias?:F -> y:F total?:F", PROPAGATES, **_GROUPED
)
# onnxruntime writes this one in ONNX's own domain, though ONNX does not have it.
registry.define(
    "SimplifiedLayerNormalization",
    "x:F scale:G -> y:G inverse_deviation?:stash_type",
    _STATISTICS,
    axis=-1,
    epsilon=1e-5,
    stash_type=Attribute("dtype", FLOAT32),
)
