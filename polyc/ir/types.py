"""Element types."""

from __future__ import annotations

from enum import Enum
from functools import cached_property, lru_cache
from typing import Any

import numpy as np


class DType(Enum):
    """The type of one element. The 16-bit floats are for storage: they are only loaded, stored, selected and cast."""

    BOOL = ("bool", "b", 1)
    INT8 = ("int8", "i", 1)
    INT16 = ("int16", "i", 2)
    INT32 = ("int32", "i", 4)
    INT64 = ("int64", "i", 8)
    UINT8 = ("uint8", "u", 1)
    UINT16 = ("uint16", "u", 2)
    UINT32 = ("uint32", "u", 4)
    UINT64 = ("uint64", "u", 8)
    FLOAT16 = ("float16", "f", 2)
    BFLOAT16 = ("bfloat16", "f", 2)
    FLOAT32 = ("float32", "f", 4)
    FLOAT64 = ("float64", "f", 8)

    def __init__(self, label: str, kind: str, size: int) -> None:
        self.label = label
        self.kind = kind
        self.size = size
        self.bits = 8 * size
        self.is_float = kind == "f"
        self.is_integer = kind in "iu"
        self.is_signed = kind == "i"
        self.is_storage_only = kind == "f" and size == 2
        low = -(1 << self.bits - 1) if self.is_signed else 0
        #: The least and greatest value of an integer type or of bool.
        self.limits = low, 1 if kind == "b" else low + (1 << self.bits) - 1

    def __str__(self) -> str:
        return self.label

    __repr__ = __str__
    __hash__ = object.__hash__

    @staticmethod
    def of(dtype: Any) -> DType:
        """The type for a NumPy dtype or its name. Raises KeyError if there is none."""
        if isinstance(dtype, DType):
            return dtype
        return DType.BFLOAT16 if dtype == "bfloat16" else _of_numpy(np.dtype(dtype))

    @cached_property
    def numpy(self) -> np.dtype:
        if self is DType.BFLOAT16:
            import ml_dtypes  # NumPy has no bfloat16; whoever holds such an array has this package

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(self.label)

    def normalize(self, value: Any) -> bool | int | float:
        """The Python number that this type holds for `value`: integers wrap, and floats round."""
        if self.is_integer:
            low = self.limits[0]
            return (int(value) - low) % (1 << self.bits) + low
        if self is DType.BOOL:
            return bool(value)
        if self is DType.FLOAT64:
            return float(value)
        with np.errstate(over="ignore"):
            return float(self.numpy.type(value))


@lru_cache(maxsize=64)
def _of_numpy(dtype: np.dtype) -> DType:
    """NumPy works out a name slowly, and anew each time."""
    return DType[dtype.name.upper()]


#: The type of loop counters, sizes and subscripts.
INDEX = DType.INT64
BOOL = DType.BOOL
