"""Kernels of the Fourier transforms, windows and filter banks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from symshape.ir.types import Array
from symshape.ir.windows import window_axes
from symshape.runtime.kernels.registry import kernel, widened
from symshape.runtime.kernels.taps import windows

# By whether it is the inverse, and whether it is one-sided.
_TRANSFORMS: dict[tuple[bool, bool], Callable[..., Array]] = {
    (False, False): np.fft.fft,
    (False, True): np.fft.rfft,
    (True, False): np.fft.ifft,
    (True, True): np.fft.irfft,
}


def _precise(x: Array) -> Array:
    """In float32 a faint bin often rounds to 0, and a model that takes its phase gets nan."""
    return x.astype(np.float64, copy=False)


def _numbers(x: Array) -> Array:
    """A signal without its last axis, which holds a real part and perhaps an imaginary one."""
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _parts(z: Array, like: Array) -> Array:
    parts = [z.real, z.imag] if z.dtype.kind == "c" else [z]
    return np.stack(parts, -1).astype(like.dtype, copy=False)


def _transformed(signal: Array, length: int, axis: int, inverse: int, onesided: int) -> Array:
    """All nan if one of the points that it reads is not finite, whichever way the FFT goes."""
    read = length // 2 + 1 if inverse and onesided else length
    points = signal.take(range(min(read, signal.shape[axis])), axis)
    result = _TRANSFORMS[bool(inverse), bool(onesided)](signal, length, axis)
    nan = complex(np.nan, np.nan) if result.dtype.kind == "c" else np.nan
    return np.where(np.isfinite(points).all(axis, keepdims=True), result, nan)


def _count(operand: Array, what: str, least: int) -> int:
    if (count := int(operand.item())) < least:
        raise ValueError(f"{what} must be at least {least}, not {count}")
    return count


@kernel("DFT")
def dft(
    x: Array,
    dft_length: Array | None = None,
    axis: Array | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Array:
    along = range(x.ndim)[-2 if axis is None else axis.item()]
    length = None if dft_length is None else _count(dft_length, "dft_length", 1)
    signal = _numbers(widened(x) if inverse else _precise(x))
    if length is None:
        length = 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along]
    if not (length and x.shape[along]):  # sums over nothing
        shape = [*x.shape[:-1], 1 if inverse and onesided else 2]
        shape[along] = length // 2 + 1 if onesided and not inverse else length
        return np.zeros(shape, x.dtype)
    return _parts(_transformed(signal, length, along, inverse, onesided), x)


@kernel("STFT")
def stft(
    signal: Array,
    frame_step: Array,
    window: Array | None = None,
    frame_length: Array | None = None,
    *,
    onesided: int,
) -> Array:
    samples = _precise(signal) if signal.ndim == 2 else _numbers(_precise(signal))
    length = samples.shape[1] if window is None else len(window)
    if frame_length is not None:
        length = _count(frame_length, "frame_length", 1)
    if window is not None and len(window) != length:
        raise ValueError(f"the window has {len(window)} points, but a frame has {length}")
    step = _count(frame_step, "frame_step", 1)
    frames = windows(samples, window_axes(samples.shape[1:], [length], {"strides": [step]}))
    frames = frames.swapaxes(1, 2) if window is None else frames.swapaxes(1, 2) * window
    return _parts(_transformed(frames, length, -1, inverse=0, onesided=onesided), signal)


def _cosine_sum(
    coefficients: Sequence[float], size: Array, *, output_datatype: str, periodic: int
) -> Array:
    count = _count(size, "the size", 0)
    angles = 2 * np.pi * np.arange(count) / (count if periodic else count - 1)
    terms = (a * np.cos(k * angles) for k, a in enumerate(coefficients))
    return np.asarray(sum(terms)).astype(output_datatype)


kernel("HannWindow")(partial(_cosine_sum, (0.5, -0.5)))
kernel("BlackmanWindow")(partial(_cosine_sum, (0.42, -0.5, 0.08)))


@kernel("HammingWindow")
def hamming_window(
    size: Array, *, alpha: float, beta: float, output_datatype: str, periodic: int
) -> Array:
    return _cosine_sum((alpha, -beta), size, output_datatype=output_datatype, periodic=periodic)


@kernel("MelWeightMatrix")
def mel_weight_matrix(
    num_mel_bins: Array,
    dft_length: Array,
    sample_rate: Array,
    lower_edge_hertz: Array,
    upper_edge_hertz: Array,
    *,
    output_datatype: str,
) -> Array:
    bands, length = _count(num_mel_bins, "num_mel_bins", 0), _count(dft_length, "dft_length", 0)
    bins_per_hertz = (length + 1) / _count(sample_rate, "sample_rate", 1)
    edges = np.array([lower_edge_hertz.item(), upper_edge_hertz.item()])
    if not all(0 <= edge * bins_per_hertz < length // 2 + 1 for edge in edges):
        raise ValueError(f"the edges {edges.tolist()} must lie within the spectrum")
    # Even steps on the mel scale are even ratios of 700 + hertz.
    ratios = ((700 + edges[1]) / (700 + edges[0])) ** (np.arange(bands + 2) / (bands + 2))
    corners = np.floor((edges[0] * ratios + 700 * (ratios - 1)) * bins_per_hertz)
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(length // 2 + 1)[:, None]
    rising, falling = (
        (bins - low) / np.maximum(peak - low, 1),
        (high - bins) / np.maximum(high - peak, 1),
    )
    weights = np.where(bins == peak, 1, np.maximum(np.minimum(rising, falling), 0))
    return weights.astype(output_datatype)
