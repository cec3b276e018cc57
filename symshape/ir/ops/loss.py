"""Classification losses."""

from symshape.ir.ops.empty import computes
from symshape.ir.ops.registry import INT, choice, define

for _name, _results in {
    "NegativeLogLikelihoodLoss": "loss:F",
    "SoftmaxCrossEntropyLoss": "loss:F log_probabilities?:F",
}.items():
    define(
        _name,
        f"scores:F labels:I weights?:F -> {_results}",
        computes("The sum over no samples is 0, and their mean is nan."),
        ignore_index=INT,
        reduction=choice("mean", "sum", "none"),
    )
