"""Boxes: decoding them, suppressing them, and sampling the regions that they mark."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symshape.formats.paddle.op_writer import OpWriter, translates
from symshape.formats.paddle.ops.index import owners
from symshape.ir.graph import Value
from symshape.symbolic import dims as d


@translates("roi_align")
def roi_align(
    w: OpWriter,
    x: Value,
    boxes: Value,
    counts: Value | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Value:
    """`counts` says how many of the boxes each image has."""
    if counts is None:
        w.refuse("a list of boxes without `boxes_num`")
    one_each = d.implies(d.ge(boxes.dims[0], 1), d.eq(counts.tensor.size, x.dims[0]))
    w.require(one_each, "there must be a count of boxes for each image")
    return w.RoiAlign(
        x,
        boxes,
        owners(w, w.flat(counts), w.size(boxes, 0)),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=pooled_height,
        output_width=pooled_width,
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=spatial_scale,
    )


@translates("nms")
def nms(w: OpWriter, boxes: Value, *, threshold: float) -> Value:
    """Earlier boxes win. One whose corners are swapped overlaps nothing; ONNX would turn it."""
    if threshold < 0:
        w.refuse("a negative threshold")
    low, high = w.results(2, "Split", boxes, [2, 2], axis=1)
    upright, count = w.Concat(low, w.Max(low, high), axis=1), w.size(boxes, 0)
    scores = w.Unsqueeze(w.cast(w.Neg(w.places(count)), boxes.dtype), [0, 1])
    limit = w.number(min(threshold, 1), "float32")
    return w.Gather(w.NonMaxSuppression(w.Unsqueeze(upright, [0]), scores, count, limit), 2, axis=1)


@translates("yolo_box")
def yolo_box(
    w: OpWriter,
    x: Value,
    image_sizes: Value,
    *,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool,
    scale_x_y: float,
    iou_aware: bool,
    iou_aware_factor: float,
) -> tuple[Value, Value]:
    """A box and scores for each anchor in each cell, all 0 where the confidence is too low."""
    count, (batch, _, rows, columns) = len(anchors) // 2, (w.size(x, axis) for axis in range(4))
    if iou_aware:
        overlap, x = w.results(2, "Split", x, [count, count * (5 + class_num)], axis=1)
    x = w.Reshape(x, w.vector([batch, count, 5 + class_num, rows, columns]), allowzero=1)
    x = w.Transpose(x, perm=[0, 1, 3, 4, 2])
    shift, growth, confidence, classes = w.results(4, "Split", x, [2, 2, 1, class_num], axis=4)
    confidence = w.Sigmoid(confidence)
    if iou_aware:
        overlap = w.Pow(w.Sigmoid(w.Unsqueeze(overlap, [4])), iou_aware_factor)
        confidence = w.Mul(w.Pow(confidence, 1 - iou_aware_factor), overlap)

    # From here on the last axis has x, then y.
    image = w.Reshape(image_sizes, w.vector([batch, 1, 1, 1, 2]), allowzero=1)
    image = w.cast(w.Gather(image, [1, 0], axis=4), x.dtype)
    lines = w.Unsqueeze(w.places(columns), [1]), w.Unsqueeze(w.places(rows), [1, 2])
    cells = w.Concat(*(w.Expand(line, w.vector([rows, columns, 1])) for line in lines), axis=2)
    shift = w.Add(w.Mul(w.Sigmoid(shift), scale_x_y), (1 - scale_x_y) / 2)
    pixels = w.Div(image, w.cast(w.vector([columns, rows]), x.dtype))  # to a cell
    centre = w.Mul(w.Add(w.cast(cells, x.dtype), shift), pixels)
    halves = w.number(np.reshape(anchors, (count, 1, 1, 2)) / (2 * downsample_ratio), x.dtype)
    reach = w.Mul(w.Mul(w.Exp(growth), halves), pixels)
    low, high = w.Sub(centre, reach), w.Add(centre, reach)
    if clip_bbox:
        low, high = w.Max(low, 0), w.Min(high, w.Sub(image, 1))

    def listed(part: Value, width: int) -> Value:
        shape = w.vector([batch, w.Mul(w.Mul(rows, columns), count), width])
        return w.Reshape(w.Where(w.Less(confidence, conf_thresh), 0, part), shape, allowzero=1)

    scores = w.Mul(confidence, w.Sigmoid(classes))
    return listed(w.Concat(low, high, axis=4), 4), listed(scores, class_num)
