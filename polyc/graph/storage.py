"""Arrays that start on a cache line, so that no vector load of a row straddles two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

ALIGNMENT = 64


def aligned_empty(shape: Sequence[int], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size].view(dtype).reshape(shape)


def in_c_order(array: np.ndarray, alignment: int = 1) -> np.ndarray:
    """The array itself if kernels can read it as it is, and otherwise a copy."""
    if array.flags.c_contiguous and array.flags.aligned and (alignment == 1 or array.ctypes.data % alignment == 0):
        return array
    result = aligned_empty(array.shape, array.dtype)
    result[...] = array
    return result
