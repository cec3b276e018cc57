"""Fourier transforms, and the windows and filter banks that go with them."""

from symshape.ir.dtypes import FLOAT32
from symshape.ir.ops.empty import NO_OPERAND, PROPAGATES, fills
from symshape.ir.ops.registry import Attribute, define

_DTYPE = Attribute("dtype", FLOAT32)
_WINDOW = "size:I -> y:output_datatype"

define("DFT", "x:F dft_length?:I axis?:int64 -> y:F", fills(0), inverse=0, onesided=0)
define("STFT", "signal:F frame_step:I window?:F frame_length?:I -> y:F", PROPAGATES, onesided=1)
define("HannWindow BlackmanWindow", _WINDOW, NO_OPERAND, output_datatype=_DTYPE, periodic=1)
define(
    "HammingWindow", _WINDOW, NO_OPERAND, alpha=0.54, beta=0.46, output_datatype=_DTYPE, periodic=1
)
define(
    "MelWeightMatrix",
    "num_mel_bins:I dft_length:I sample_rate:I lower_edge_hertz:F upper_edge_hertz:F"
    " -> y:output_datatype",
    NO_OPERAND,
    output_datatype=_DTYPE,
)
