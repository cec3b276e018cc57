"""Kernels for packed codes. The lowest bit comes first, in a byte and in a word."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from symshape.ir.packing import GGUF_BLOCKS, coding_of
from symshape.ir.types import Array
from symshape.runtime.kernels.registry import UnsupportedError, kernel


def _in_rows(x: Array, width: int) -> Array:
    """The last axis cut into rows of `width`, and the last row filled up with zeros."""
    rows = -(-x.shape[-1] // width)
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, rows * width - x.shape[-1])])
    return padded.reshape(*x.shape[:-1], rows, width)


def _joined(x: Array) -> Array:
    return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])


def _number(digits: Array, radix: int) -> Array:
    return np.asarray(digits @ radix ** np.arange(digits.shape[-1]))


def _digits(numbers: Array, radix: int, count: int) -> Array:
    return _joined((numbers[..., None] // radix ** np.arange(count) % radix).astype(np.uint8))


@kernel("Pack")
def pack(x: Array, *, axis: int, output_type: str, **attrs: Any) -> Array:
    radix, group, width = coding_of(**attrs)
    if x.max(initial=0) >= radix:
        raise ValueError(f"every code must be below {radix}")
    bits = _digits(_number(_in_rows(np.moveaxis(x, axis, -1), group), radix), 2, width)
    words = _number(_in_rows(bits, np.iinfo(output_type).bits), 2)
    return np.moveaxis(words.astype(output_type), -1, axis)


@kernel("Unpack")
def unpack(x: Array, count: Array, *, axis: int, **attrs: Any) -> Array:
    radix, group, width = coding_of(**attrs)
    codes, word = count.item(), 8 * x.itemsize
    used = -(-codes // group) * width
    if codes < 0 or x.shape[axis] != -(-used // word):
        raise ValueError(f"{x.shape[axis]} words do not hold {codes} codes")
    bits = _digits(np.moveaxis(x, axis, -1), 2, word)[..., :used]
    digits = _digits(_number(_in_rows(bits, width), 2), radix, group)
    return np.moveaxis(digits[..., :codes], -1, axis)


def fields(packed: Array, bits: int, run: int = 1) -> Array:
    """The codes in bytes. Each `run` bytes give their lowest fields first, then the next ones."""
    runs = packed.reshape(*packed.shape[:-1], packed.shape[-1] // run, run)
    parts = [(runs >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return _joined(_joined(np.stack(parts, -2))).astype(np.int16)


def in_bytes(codes: Array, bits: int) -> Array:
    """The reverse of `fields`, for uint8 codes. Zeros fill the last byte."""
    groups = _in_rows(codes, 8 // bits)
    return reduce(np.bitwise_or, (groups[..., k] << k * bits for k in range(8 // bits)))


def _float(blocks: Array, at: int, dtype: str = "<f2") -> Array:
    field = blocks[:, at : at + np.dtype(dtype).itemsize]
    return np.ascontiguousarray(field).view(dtype).astype(np.float32)


def _each(scales: Array, count: int) -> Array:
    return np.repeat(scales, count, 1)


def _five_bits(b: Array) -> Array:
    return np.asarray(fields(b[:, 4:], 4, 16) | fields(b[:, :4], 1) << 4)


def _q2_k(b: Array) -> Any:
    scales, lows = _float(b, 80) * (b[:, :16] & 15), _float(b, 82) * (b[:, :16] >> 4)
    return _each(scales, 16) * fields(b[:, 16:80], 2, 32) - _each(lows, 16)


def _q3_k(b: Array) -> Any:
    scales = (fields(b[:, 96:104], 4, 8) | fields(b[:, 104:108], 2, 4) << 4) - 32
    codes = (fields(b[:, 32:96], 2, 32) | fields(b[:, :32], 1, 32) << 2) - 4
    return _each(_float(b, 108) * scales, 16) * codes


def _with_six_bit_scales(b: Array, codes: Array) -> Any:
    """Q4_K and Q5_K: eight scales and eight offsets, in twelve bytes."""
    first, second, rest = np.split(b[:, 4:16], 3, 1)
    scales = np.hstack([first & 63, rest & 15 | first >> 6 << 4])
    lows = np.hstack([second & 63, rest >> 4 | second >> 6 << 4])
    return _each(_float(b, 0) * scales, 32) * codes - _each(_float(b, 2) * lows, 32)


def _q6_k(b: Array) -> Any:
    codes = (fields(b[:, :128], 4, 64) | fields(b[:, 128:192], 2, 32) << 4) - 32
    return _each(_float(b, 208) * b[:, 192:208].astype(np.int8), 16) * codes


def _iq4_xs(b: Array) -> Any:
    scales = (fields(b[:, 4:8], 4) | fields(b[:, 2:4], 2) << 4) - 32
    return _each(_float(b, 0) * scales, 32) * _IQ4[fields(b[:, 8:], 4, 16)]


def _tq1_0(b: Array) -> Any:
    """A byte is a base 3 fraction, whose digits come out as it is multiplied by 3."""
    parts = (b[:, :32], 5), (b[:, 32:48], 5), (b[:, 48:52], 4)
    shifted = np.hstack([part * 3**digit for part, digits in parts for digit in range(digits)])
    return _float(b, 52) * ((shifted.astype(np.int16) * 3 >> 8) - 1)


def _mxfp4(b: Array) -> Any:
    return np.ldexp(_TWICE_E2M1[fields(b[:, 1:], 4, 16)], b[:, :1].astype(np.int32) - 128)


_IQ4 = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.int8)
_TWICE_E2M1 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], np.float32)
_DECODERS: dict[str, Callable[[Array], Any]] = {
    "gguf:q1_0": lambda b: _float(b, 0) * (2 * fields(b[:, 2:], 1) - 1),
    "gguf:q2_0": lambda b: _float(b, 0) * (fields(b[:, 2:], 2) - 1),
    "gguf:q4_0": lambda b: _float(b, 0) * (fields(b[:, 2:], 4, 16) - 8),
    "gguf:q4_1": lambda b: _float(b, 0) * fields(b[:, 4:], 4, 16) + _float(b, 2),
    "gguf:q5_0": lambda b: _float(b, 0) * (_five_bits(b[:, 2:]) - 16),
    "gguf:q5_1": lambda b: _float(b, 0) * _five_bits(b[:, 4:]) + _float(b, 2),
    "gguf:q8_0": lambda b: _float(b, 0) * b[:, 2:].astype(np.int8),
    "gguf:q8_1": lambda b: _float(b, 0) * b[:, 4:].astype(np.int8),
    "gguf:q2_k": _q2_k,
    "gguf:q3_k": _q3_k,
    "gguf:q4_k": lambda b: _with_six_bit_scales(b, fields(b[:, 16:], 4, 32)),
    "gguf:q5_k": lambda b: _with_six_bit_scales(
        b, fields(b[:, 48:], 4, 32) | fields(b[:, 16:48], 1, 32) << 4
    ),
    "gguf:q6_k": _q6_k,
    "gguf:q8_k": lambda b: _float(b, 0, "<f4") * b[:, 4:260].astype(np.int8),
    "gguf:iq4_nl": lambda b: _float(b, 0) * _IQ4[fields(b[:, 2:], 4, 16)],
    "gguf:iq4_xs": _iq4_xs,
    "gguf:tq1_0": _tq1_0,
    "gguf:tq2_0": lambda b: _float(b, 64) * (fields(b[:, :64], 2, 32) - 1),
    "gguf:mxfp4": _mxfp4,
}


@kernel("DequantizePacked")
def dequantize_packed(x: Array, *, format: str, shape: tuple[int, ...], output_dtype: str) -> Array:
    if format not in _DECODERS:
        raise UnsupportedError(f"the NumPy kernel does not support the format {format}")
    values = _DECODERS[format](x.reshape(-1, GGUF_BLOCKS[format][1]))
    return np.asarray(values, output_dtype).reshape(shape)
