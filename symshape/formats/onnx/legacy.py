"""The forms of opsets 1 to 6, and the experimental ops that ONNX has since retired."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from symshape.formats.onnx.pending import PendingNode, before, retired
from symshape.formats.onnx.tensors import dtype_of
from symshape.ir.graph import Value
from symshape.ir.types import Tensor


def _aligned(draft: PendingNode, b: Value | None, a: Value | None, axis: int) -> Value:
    """`b` with enough axes of size 1 after its own that it starts at `axis` of `a`."""
    own = draft.add("Shape", b)
    ranks = (draft.add("Shape", shape) for shape in (draft.add("Shape", a, start=axis), own))
    count = draft.add("Max", draft.add("Sub", *ranks), draft.constant([0], "int64"))
    ones = draft.add("ConstantOfShape", count, value=Tensor.of([1], "int64"))
    return draft.add("Reshape", b, draft.add("Concat", own, ones, axis=0), allowzero=1)


def _like_data(draft: PendingNode, elements: Any) -> Value:
    return draft.add("CastLike", draft.constant(elements, "float32"), draft.inputs[0])


@before(7, "Add Sub Mul Div Pow And Or Xor Equal Less Greater")
def _broadcast_from_an_axis(draft: PendingNode) -> None:
    axis = draft.attrs.pop("axis", None)
    if draft.attrs.pop("broadcast", 0) and axis is not None:
        a, b = draft.inputs
        draft.inputs = [a, _aligned(draft, b, a, axis)]


@before(7, "PRelu")
def _slope_for_each_channel(draft: PendingNode) -> None:
    x, slope = draft.inputs
    draft.inputs = [x, _aligned(draft, slope, x, 1)]


@before(7, "Gemm BatchNormalization Dropout RNN GRU LSTM")
def _without_hints(draft: PendingNode) -> None:
    """Each only repeated what the operands and the results say."""
    for hint in ("broadcast", "is_test", "output_sequence"):
        draft.attrs.pop(hint, None)


@before(6, "Cast")
def _dtype_by_name(draft: PendingNode) -> None:
    if (name := draft.attrs["to"].upper()) in onnx.TensorProto.DataType.keys():  # noqa: SIM118
        draft.attrs["to"] = dtype_of(onnx.TensorProto.DataType.Value(name))


@before(4, "Concat")
def _channels_by_default(draft: PendingNode) -> None:
    draft.attrs.setdefault("axis", 1)


@before(6, "Selu")
def _rounded_defaults(draft: PendingNode) -> None:
    draft.attrs = {"alpha": 1.6732, "gamma": 1.0507} | draft.attrs


@before(2, "LpPool GlobalLpPool")
def _whole_power(draft: PendingNode) -> None:
    if float(power := draft.attrs.get("p", 2)).is_integer():
        draft.attrs["p"] = int(power)


@before(2, "Split")
def _sizes_in_the_datas_dtype(draft: PendingNode) -> None:
    draft.inputs[1:] = [draft.add("Cast", sizes, to="int64") for sizes in draft.inputs[1:]]


@before(6, "Tile")
def _along_one_axis(draft: PendingNode) -> None:
    x, *scalars = draft.inputs
    if len(scalars) == 1:  # exporters wrote the newer form before it had an opset
        return
    tiles, axis = (draft.add("Cast", scalar, to="int64") for scalar in scalars)
    zero, one = (draft.constant(number, "int64") for number in (0, 1))
    rank = draft.add("Size", draft.add("Shape", x))
    chosen = draft.add("Equal", draft.add("Range", zero, rank, one), draft.add("Mod", axis, rank))
    draft.inputs = [x, draft.add("Where", chosen, tiles, one)]


@before(7, "Upsample")
def _two_scales(draft: PendingNode) -> None:
    if "height_scale" in draft.attrs:
        scales = [1, 1, draft.attrs.pop("height_scale"), draft.attrs.pop("width_scale")]
        draft.set_input(1, draft.constant(scales, "float32"))


@before(9, "MeanVarianceNormalization")
def _axes_by_flags(draft: PendingNode) -> None:
    axes = (0, 1, 2, 3) if draft.attrs.pop("across_channels", 0) else (0, 2, 3)
    if draft.attrs.pop("normalize_variance", 1):
        draft.attrs.setdefault("axes", axes)
    else:
        (x,) = draft.inputs
        draft.become("Sub", x, draft.add("ReduceMean", x, draft.constant(axes, "int64")))


@retired("Scale")
def _scale(draft: PendingNode, x: Value, *, scale: float = 1) -> None:
    draft.become("Mul", x, _like_data(draft, scale))


@retired("Affine")
def _affine(draft: PendingNode, x: Value, *, alpha: float = 1, beta: Any = 0) -> None:
    draft.become("Add", draft.add("Mul", x, _like_data(draft, alpha)), _like_data(draft, beta))


@retired("ImageScaler")
def _image_scaler(draft: PendingNode, x: Value, *, scale: float = 1, bias: Any = 0) -> None:
    _affine(draft, x, alpha=scale, beta=np.reshape(bias, (-1, 1, 1)))


@retired("ScaledTanh")
def _scaled_tanh(draft: PendingNode, x: Value, *, alpha: float = 1, beta: float = 1) -> None:
    _scale(draft, draft.add("Tanh", draft.add("Mul", x, _like_data(draft, beta))), scale=alpha)


@retired("ParametricSoftplus")
def _softplus(draft: PendingNode, x: Value, *, alpha: float = 1, beta: float = 1) -> None:
    _scale(draft, draft.add("Softplus", draft.add("Mul", x, _like_data(draft, beta))), scale=alpha)


@retired("DynamicSlice")
def _dynamic_slice(draft: PendingNode, *operands: Value | None) -> None:
    draft.become("Slice", *operands)


@retired("Crop")
def _crop(draft: PendingNode, x: Value, *, border: Any, scale: Any = ()) -> None:
    left, top, right, bottom = border
    starts = draft.constant([top, left], "int64")
    if scale:
        ends = draft.add("Add", starts, draft.constant(scale, "int64"))
    else:
        ends = draft.add(
            "Sub", draft.add("Shape", x, start=2), draft.constant([bottom, right], "int64")
        )
    draft.become("Slice", x, starts, ends, draft.constant([2, 3], "int64"))


@retired("ConstantFill")
def _constant_fill(
    draft: PendingNode,
    x: Value | None = None,
    *,
    shape: Any = (),
    extra_shape: Any = (),
    input_as_shape: int = 0,
    value: float = 0,
    dtype: int = onnx.TensorProto.FLOAT,
) -> None:
    if x is None:
        dims = draft.constant(shape, "int64")
    else:
        dims = draft.add("Cast", x, to="int64") if input_as_shape else draft.add("Shape", x)
    dims = draft.add("Concat", dims, draft.constant(extra_shape, "int64"), axis=0)
    draft.become("ConstantOfShape", dims, value=Tensor.of([value], dtype_of(dtype)))
