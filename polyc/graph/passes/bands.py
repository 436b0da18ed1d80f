"""A large constant mask that is a triangle or a band becomes a test of the indices, under which work is skipped.

before:  y = where(constant(np.tri(1024, dtype=bool)), x, -inf)
after:   d = sub(iota(axis=1), iota(axis=0))
         y = where(le(d, 0), x, -inf)
"""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.graph.dag import Node
from polyc.graph.passes.engine import rule
from polyc.graph.passes.fold_constants import LARGEST_GROWTH
from polyc.graph.values import apply


@rule("where")
def mask_by_indices(node: Node) -> Any:
    """The mask may hold on the band, or off it. A smaller one would be folded into a constant again.

    before:  y = where(constant(~np.tri(1024, dtype=bool)), 0, x)
    after:   y = where(le(d, 0), x, 0)
    """
    mask, then, otherwise = node.inputs
    if mask.array is None or mask.ndim < 2:
        return None
    height, width = mask.array.shape[-2:]
    if not LARGEST_GROWTH < mask.array.size == height * width:
        return None
    matrix = mask.array.reshape(height, width)
    for band, inside, outside in ((matrix, then, otherwise), (~matrix, otherwise, then)):
        if limits := _diagonals(band):
            rows, columns = (mask.context.apply("iota", shape=mask.extents, axis=axis) for axis in (-2, -1))
            (low, high), offset = limits, columns - rows
            if low == 1 - height:
                return apply("where", offset <= high, inside, outside)
            test = low <= offset if high == width - 1 else (low <= offset) & (offset <= high)
            return apply("where", test, inside, outside)
    return None


def _diagonals(matrix: np.ndarray) -> tuple[int, int] | None:
    """The first and the last diagonal, if the matrix is true on these and all between them, and nowhere else."""
    if not np.array_equal(matrix[1:, 1:], matrix[:-1, :-1]):
        return None
    found = np.flatnonzero(np.concatenate([matrix[:0:-1, 0], matrix[0]])) - (len(matrix) - 1)
    return (int(found[0]), int(found[-1])) if len(found) and found[-1] - found[0] + 1 == len(found) else None
