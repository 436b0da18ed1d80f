"""Random numbers as a pure function of a key and a position, so that loops over them run in any order.

The bits at position i are the output of SplitMix64 after i + 1 steps from the key, which needs no earlier output.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyc.graph import shapes
from polyc.graph.ops.lazy import computing_type
from polyc.graph.ops.table import composite
from polyc.graph.shapes import Size
from polyc.graph.values import Value, apply
from polyc.ir import DType

#: 2⁶⁴ over the golden ratio.
_STEP = np.uint64(0x9E3779B97F4A7C15)
#: The bits of a significand.
_PRECISION = {DType.FLOAT16: 11, DType.BFLOAT16: 8, DType.FLOAT32: 24, DType.FLOAT64: 53}


def derived_key(key: Value, number: Any) -> Any:
    """A uint64 that looks independent of the key, and of what other numbers give."""
    bits = key + (number + np.uint64(1)) * key.context.constant(_STEP)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ apply("shr", bits, shift)) * np.uint64(factor)
    return bits ^ apply("shr", bits, 31)


@composite("random_uniform")
def random_uniform(key: Value, *, shape: Sequence[Size], dtype: DType) -> Any:
    """Evenly spaced numbers of [0, 1), as many as the type holds exactly."""
    extents, precision = shapes.extents(shape), _PRECISION[dtype]
    positions = key.context.apply("iota", shape=(shapes.volume(extents),), axis=0).astype(DType.UINT64)
    count = apply("shr", derived_key(key, positions), 64 - precision).astype(
        DType.INT64 if precision > 31 else DType.INT32
    )
    return (count.astype(computing_type(dtype)) * 2.0**-precision).astype(dtype).reshape(extents)


@composite("random_normal")
def random_normal(key: Value, *, shape: Sequence[Size], dtype: DType) -> Any:
    """Mean 0 and variance 1, by the Box-Muller transform."""
    keys = (derived_key(key, np.uint64(n)) for n in range(2))
    u, v = (apply("random_uniform", part, shape=shape, dtype=computing_type(dtype)) for part in keys)
    return (apply("sqrt", -2 * apply("log", 1 - u)) * apply("cos", 2 * math.pi * v)).astype(dtype)
