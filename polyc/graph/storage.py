"""Arrays that start on a cache line, so that no vector load of a row straddles two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyc.ir.external.c_api import data_address

ALIGNMENT = 64


def aligned_empty(shape: Sequence[int], dtype: Any) -> np.ndarray:
    block = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, block, -data_address(block) % ALIGNMENT)


def in_c_order(array: np.ndarray, alignment: int = 1) -> np.ndarray:
    """The array itself if kernels can read it as it is, and otherwise a copy."""
    flags = array.flags
    if flags.c_contiguous and flags.aligned and (alignment == 1 or array.ctypes.data % alignment == 0):
        return array
    result = aligned_empty(array.shape, array.dtype)
    result[...] = array
    return result
