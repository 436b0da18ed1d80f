"""Noticing that an array has been written to, at the speed of reading it."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.api.jitted import jit


def checksum(array: np.ndarray) -> int:
    """It changes with any one word of the array. Other changes cancel only by coincidence."""
    flat = array.ravel("K")
    return int(_weighted_sum(flat.view(np.uint8 if flat.nbytes % 4 else np.uint32)))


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
