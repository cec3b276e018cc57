"""Fourier transforms, and the windows and filter banks that go with them."""

from __future__ import annotations

from typing import Any

from symshape.infer.context import Results, RuleContext, rule
from symshape.infer.rules.operands import require_dims
from symshape.ir.types import TensorType
from symshape.symbolic import dims as d
from symshape.symbolic.dims import Dim


def _count(context: RuleContext, operand: TensorType, what: str, least: int) -> Dim | None:
    count: Dim | None = context.scalar(operand)
    if count is not None:
        context.require(d.ge(count, least), f"{what} must be at least {least}", count)
    return count


def _bins(length: Dim | None, onesided: int) -> Dim | None:
    return d.add(d.floordiv(length, 2), 1) if onesided and length is not None else length


def _require_parts(context: RuleContext, x: TensorType, allowed: tuple[int, ...]) -> None:
    kinds = " or ".join({1: "1 (real)", 2: "2 (complex)"}[parts] for parts in allowed)
    fits = d.any_of([d.eq(x.dims[-1], parts) for parts in allowed])
    context.require(fits, f"the last axis must be {kinds}", (x, -1))


@rule("DFT")
def dft(
    context: RuleContext,
    x: TensorType,
    dft_length: TensorType | None = None,
    axis: TensorType | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Results:
    shape: list[Dim | None] = list(context.ranked(x, "the signal", 2, 64)[:-1])
    to_real = inverse and onesided
    _require_parts(context, x, (2,) if to_real else (1,) if onesided else (1, 2))
    parts = 1 if to_real else 2
    along = -2 if axis is None else context.scalar(axis)
    if not isinstance(along, int):
        unchanged = dft_length is None and not onesided
        return (*(dim if unchanged else None for dim in shape), parts)
    if (along := context.axis(along, x.rank)) == x.rank - 1:
        context.fail("the last axis holds the real and imaginary parts, not a signal")
    length: Dim | None
    if dft_length is None:
        length = d.mul(2, d.sub(x.dims[along], 1)) if to_real else x.dims[along]
        context.require(d.ge(length, 0), "a one-sided spectrum has at least one bin", (x, along))
    else:
        length = _count(context, dft_length, "dft_length", 1)
    shape[along] = _bins(length, onesided and not inverse)
    return (*shape, parts)


@rule("STFT")
def stft(
    context: RuleContext,
    signal: TensorType,
    frame_step: TensorType,
    window: TensorType | None = None,
    frame_length: TensorType | None = None,
    *,
    onesided: int,
) -> Results:
    # onnxruntime also takes a real signal without its last axis, and torch exports it so.
    batch, samples, *parts = context.ranked(signal, "the signal", 2, 3)
    if parts:
        _require_parts(context, signal, (1,) if onesided else (1, 2))
    step = _count(context, frame_step, "frame_step", 1)
    length = samples if frame_length is None else context.scalar(frame_length)
    if window is not None:
        stated = None if frame_length is None else length
        require_dims(context, window, "the window", stated, reason="the window must span one frame")
        length = stated if window.shape is None else window.dims[0]
    frames = None
    if length is not None:
        context.require(d.ge(length, 1), "a frame must not be empty", length)
    if length is not None and step is not None:
        reach = d.sub(d.add(samples, step), length)
        context.require(d.ge(reach, 0), "the signal is too short for a frame", (signal, 1), length)
        frames = d.floordiv(reach, step)
    return (batch, frames, _bins(length, onesided), 2)


@rule("HannWindow HammingWindow BlackmanWindow")
def cosine_window(context: RuleContext, size: TensorType, **_: Any) -> Results:
    return (_count(context, size, "the size", 0),)


@rule("MelWeightMatrix")
def mel_weight_matrix(
    context: RuleContext,
    num_mel_bins: TensorType,
    dft_length: TensorType,
    *_: TensorType,
    **__: Any,
) -> Results:
    rows = _bins(_count(context, dft_length, "dft_length", 0), onesided=1)
    return rows, _count(context, num_mel_bins, "num_mel_bins", 0)
