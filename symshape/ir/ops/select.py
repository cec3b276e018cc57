"""Ops that pick elements by their values, so that data decides how many there are."""

from symshape.ir.ops.empty import PROPAGATES, computes
from symshape.ir.ops.registry import INT, define

define("NonZero", "x -> indices:int64", PROPAGATES)
define("Compress", "x mask:bool -> y", PROPAGATES, axis=INT)
define(
    "Unique",
    "x -> y indices?:int64 inverse?:int64 counts?:int64",
    computes("Nothing; along an axis, its empty slices count as one."),
    axis=INT,
    sorted=1,
)
define("TopK", "x k:int64 -> values indices:int64", PROPAGATES, axis=-1, largest=1, sorted=1)
define(
    "NonMaxSuppression",
    "boxes:F scores:F most?:int64 iou_threshold?:G score_threshold?:G -> selected:int64",
    PROPAGATES,
    center_point_box=0,
)
