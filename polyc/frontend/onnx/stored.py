"""Constants of the types that ONNX can store but tensors do not have: 2- and 4-bit integers, and small floats."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from polyc.errors import UnsupportedError
from polyc.graph.dag import Dag, Tensor
from polyc.graph.values import apply
from polyc.ir import DType

#: Name -> bits, and whether it is signed.
_INTEGERS = {"int4": (4, True), "uint4": (4, False), "int2": (2, True), "uint2": (2, False)}


@dataclass(frozen=True)
class Narrow:
    array: np.ndarray

    @property
    def is_integer(self) -> bool:
        return self.array.dtype.name in _INTEGERS

    def widened(self, graph: Dag) -> Tensor:
        """The same values as 8-bit integers or float32. A matrix of integers stays packed in memory."""
        if not self.is_integer:
            return graph.constant(self.array.astype(np.float32))
        bits, signed = _INTEGERS[self.array.dtype.name]
        values = self.array.astype(np.int8 if signed else np.uint8)
        if values.ndim != 2:
            return graph.constant(values)
        per_byte, rows = 8 // bits, values.shape[0]
        codes = np.pad(values.view(np.uint8) & ((1 << bits) - 1), ((0, -rows % per_byte), (0, 0)))
        packed = sum(codes[field::per_byte] << (field * bits) for field in range(per_byte))
        return apply("unpack_bits", graph.constant(packed), bits=bits, axis=0, count=rows, signed=signed)


def stored_value(graph: Dag, array: np.ndarray, name: str | None = None) -> Tensor | Narrow:
    if array.dtype.name.upper() in DType.__members__:
        return graph.constant(array, name)
    if array.dtype.kind in "OSUc":
        raise UnsupportedError(f"the element type {'string' if array.dtype.kind != 'c' else array.dtype}")
    return Narrow(array)
