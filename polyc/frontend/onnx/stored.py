"""Constants of the types that ONNX can store but tensors do not have: 2- and 4-bit integers, and small floats."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polyc.errors import UnsupportedError
from polyc.graph.dag import Dag, Tensor
from polyc.ir import DType

#: Name -> the least and greatest value.
_INTEGERS = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}


@dataclass(frozen=True)
class Narrow:
    array: np.ndarray

    @property
    def is_integer(self) -> bool:
        return self.array.dtype.name in _INTEGERS

    @property
    def limits(self) -> tuple[int, int]:
        return _INTEGERS[self.array.dtype.name]

    def widened(self, graph: Dag) -> Tensor:
        """The same values as 8-bit integers or float32."""
        dtype = np.float32 if not self.is_integer else np.int8 if self.limits[0] else np.uint8
        return graph.constant(self.array.astype(dtype))


def stored_value(graph: Dag, array: np.ndarray, name: str | None = None) -> Tensor | Narrow:
    if array.dtype.name.upper() in DType.__members__:
        return graph.constant(array, name)
    if array.dtype.kind in "OSUc":
        raise UnsupportedError(f"the element type {'string' if array.dtype.kind != 'c' else array.dtype}")
    return Narrow(array)
