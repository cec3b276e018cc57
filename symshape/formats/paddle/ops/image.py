"""Sampling, padding and shuffling of images."""

from __future__ import annotations

from symshape.formats.paddle.op_writer import OpInput, OpWriter, is_channels_last, translates
from symshape.ir.graph import Value

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@translates("grid_sample")
def grid_sample(
    w: OpWriter, x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: bool
) -> Value:
    return w.GridSample(
        x,
        grid,
        mode=mode.removeprefix("bi"),
        padding_mode=padding_mode,
        align_corners=int(align_corners),
    )


@translates("affine_grid")
def affine_grid(w: OpWriter, theta: Value, shape: OpInput, *, align_corners: bool) -> Value:
    sizes = w.vector([w.size(theta, 0), w.Slice(w.vector(shape), [1], [5])])  # any batch is taken
    return w.AffineGrid(theta, sizes, align_corners=int(align_corners))


@translates("pad3d")
def pad3d(
    w: OpWriter, x: Value, paddings: OpInput, *, mode: str, pad_value: float, data_format: str
) -> Value:
    """The paddings come in pairs, the last axis first."""
    given = w.vector(paddings)
    pads = w.vector([w.item(given, index) for index in (4, 2, 0, 5, 3, 1)])
    axes = [1, 2, 3] if is_channels_last(data_format) else [2, 3, 4]
    value = w.number(pad_value, x.dtype) if mode == "constant" else None
    return w.Pad(x, pads, value, axes, mode=_PAD_MODES[mode])


@translates("pixel_shuffle")
def pixel_shuffle(w: OpWriter, x: Value, *, upscale_factor: int, data_format: str) -> Value:
    return w.channels_first(
        x, data_format, lambda x: w.DepthToSpace(x, blocksize=upscale_factor, mode="CRD")
    )


@translates("pixel_unshuffle")
def pixel_unshuffle(w: OpWriter, x: Value, *, downscale_factor: int, data_format: str) -> Value:
    def work(x: Value) -> Value:
        by_offset = w.SpaceToDepth(x, blocksize=downscale_factor)
        return _interleaved(w, by_offset, downscale_factor**2)

    return w.channels_first(x, data_format, work)


@translates("channel_shuffle")
def channel_shuffle(w: OpWriter, x: Value, *, groups: int, data_format: str) -> Value:
    return w.channels_first(x, data_format, lambda x: _interleaved(w, x, groups))


def _interleaved(w: OpWriter, x: Value, groups: int) -> Value:
    """The first channel of each group, then the second of each, and so on."""
    batch, channels, *image = (w.size(x, axis) for axis in range(4))
    grouped = w.Reshape(x, w.vector([batch, groups, w.Div(channels, groups), *image]), allowzero=1)
    return w.Reshape(w.Transpose(grouped, perm=[0, 2, 1, 3, 4]), w.Shape(x), allowzero=1)
