"""Inputs and outputs in .npz files."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from symshape.base.errors import Error
from symshape.cli import terminal
from symshape.formats.atomic import replacing
from symshape.ir.dtypes import DType, dtype_name
from symshape.ir.types import Array
from symshape.runtime.kernels.registry import widened
from symshape.runtime.kernels.rounding import narrowed


def read_arrays(path: Path, names: Collection[str]) -> dict[str, Any]:
    """The arrays by name. Of several sets, under `0/name`, `1/name` and so on, the first."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            sets = [key.partition("/") for key in file]
            if not all(number.isdigit() and name for number, _, name in sets) or {*file} <= {
                *names
            }:
                return dict(file)
            first = sets[0][0]
            terminal.tell("note", f"{path} holds sets of inputs; using those under {first}/")
            return {name: file[f"{first}/{name}"] for number, _, name in sets if number == first}
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"cannot read {path} as arrays saved by numpy.savez: {error}") from None


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays only: the items of a sequence become `name/0` and so on, and None is left out."""
    arrays: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, list):
            arrays |= {f"{name}/{index}": item for index, item in enumerate(value)}
        elif value is not None:
            arrays[name] = np.asarray(value)
    return arrays


def _in_a_dtype_that_files_name(array: Array) -> Array:
    if array.dtype == object:
        return array.astype(str)
    return widened(array) if dtype_name(array.dtype).is_extension else array


def as_stored(array: Array, dtype: DType) -> Array:
    """An input of a dtype that files cannot name, from the dtype that it is computed in."""
    if not dtype.is_extension or dtype_name(array.dtype) != dtype.compute:
        return array
    with np.errstate(all="ignore"):
        return narrowed(array, dtype)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    # numpy.savez takes the names as keywords, so an output could not be called `file`.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, _in_a_dtype_that_files_name(array))
