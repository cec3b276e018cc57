"""Element types."""

from __future__ import annotations

import numpy as np


class DType(str):
    """The name of a dtype, which also equals NumPy's own spellings of it, such as `np.float32`."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type | np.dtype):
            return super().__eq__(other)
        try:
            return str(self) == np.dtype(other).name
        except TypeError:  # an abstract type, such as `np.floating`
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other
