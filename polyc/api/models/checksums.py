"""Noticing that an array has been written to, at the speed of reading it."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.api.jitted import jit


def checksum(array: np.ndarray) -> tuple[bytes, int, bytes]:
    """It changes with any one word of the array. Other changes cancel only by coincidence.

    Weights that are mapped from a file need not be aligned, so the bytes around the whole words stand for themselves.
    """
    data = array.ravel("K").view(np.uint8)
    start = min(-data.ctypes.data % 4, len(data))
    stop = len(data) - (len(data) - start) % 4
    return data[:start].tobytes(), int(_weighted_sum(data[start:stop].view(np.uint32))), data[stop:].tobytes()


@jit
def _weighted_sum(words: Any) -> Any:
    """Each position has an odd 32-bit factor, so no product wraps. The shifts keep the factors off any polynomial,
    along which a regular pattern of changes would cancel.
    """
    total = np.uint64(0)
    for i in range(len(words)):
        spread = np.uint32(i & 0xFFFFFFFF) * np.uint32(0x9E3779B1)
        spread = (spread ^ (spread >> np.uint32(15))) * np.uint32(0x85EBCA77)
        total += np.uint64(words[i]) * np.uint64((spread ^ (spread >> np.uint32(13))) | np.uint32(1))
    return total
