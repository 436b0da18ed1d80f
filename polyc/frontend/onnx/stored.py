"""The types that ONNX can store but tensors do not have: 2- and 4-bit integers, and floats of 4 to 8 bits.

Each element is held as its bits, in the low end of a uint8, which is how `ml_dtypes` holds it too.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from onnx import helper

from polyc.errors import UnsupportedError
from polyc.frontend.onnx.files import CODES, NARROW, dtype_of
from polyc.frontend.onnx.registry import choose
from polyc.graph.dag import Dag, Tensor
from polyc.graph.values import apply
from polyc.ir import DType

#: Name -> the least and greatest value.
_INTEGERS = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}
#: The bits of a float64's fraction, and the bias of its exponent.
_FRACTION, _BIAS = 52, 1023


@dataclass(frozen=True)
class Narrow:
    bits: Tensor
    dtype: np.dtype

    @property
    def array(self) -> np.ndarray | None:
        """The elements, if this is a constant."""
        return None if self.bits.array is None else self.bits.array.view(self.dtype)

    @property
    def is_integer(self) -> bool:
        return self.dtype.name in _INTEGERS

    @property
    def limits(self) -> tuple[int, int]:
        return _INTEGERS[self.dtype.name]

    def widened(self) -> Tensor:
        """The same values as 8-bit integers or float32."""
        graph = self.bits.context
        wide = np.float32 if not self.is_integer else np.int8 if self.limits[0] else np.uint8
        if self.array is not None:
            return graph.constant(self.array.astype(wide))
        if not self.is_integer:
            return graph.constant(np.arange(256, dtype=np.uint8).view(self.dtype).astype(wide))[self.bits]
        low, high = self.limits
        return ((self.bits.astype(wide) - low) & (high - low)) + low


def stored_value(graph: Dag, array: np.ndarray, name: str | None = None) -> Tensor | Narrow:
    if array.dtype.name.upper() in DType.__members__:
        return graph.constant(array, name)
    if array.dtype.kind in "OSUc":
        raise UnsupportedError(f"the element type {'string' if array.dtype.kind != 'c' else array.dtype}")
    return Narrow(graph.constant(array.view(np.uint8)), array.dtype)


def widened(value: Any) -> Any:
    return value.widened() if isinstance(value, Narrow) else value


def code_of(value: Tensor | Narrow) -> int:
    """ONNX's number for its element type."""
    return helper.np_dtype_to_tensor_dtype(value.dtype) if isinstance(value, Narrow) else CODES[value.dtype]


def converted(x: Tensor, code: int, saturate: bool = True, round_mode: str = "up") -> Tensor | Narrow:
    """ONNX's `Cast`. Integers wrap around. With `saturate`, a float that is too large becomes the largest."""
    if code not in NARROW:
        return x.astype(dtype_of(code))
    dtype = NARROW[code]
    if dtype.name in _INTEGERS:
        low, high = _INTEGERS[dtype.name]
        if x.dtype.is_float:  # the standard leaves a float out of range open, and its tests expect 0
            x = apply("where", (x > low - 1) & (x < high + 1), x, 0)
        bits = x.astype(DType.INT32) & (high - low)
    elif ml_dtypes.finfo(dtype).nmant:
        bits = _float_bits(x.astype(DType.FLOAT64), dtype, saturate)
    else:
        bits = _exponent_bits(x.astype(DType.FLOAT64), dtype, saturate, round_mode)
    return Narrow(bits.astype(DType.UINT8), dtype)


def _bits_of(number: float, dtype: np.dtype) -> int:
    return np.array(number, np.float32).astype(dtype).view(np.uint8).item()


def _float_bits(x: Tensor, dtype: np.dtype, saturate: bool) -> Tensor:
    """Rounds to nearest, ties to even.

    With m bits of fraction, the numbers of exponent e are the multiples q of 2^(e - m), and the subnormal ones those of
    the least exponent. The bits are (e - least) 2^m + q, also where q has been rounded up to the next power of two.
    """
    form = ml_dtypes.finfo(dtype)
    largest, sign = float(form.max), 1 << form.bits - 1
    magnitude = apply("keep_min", largest if saturate else 2 * largest, abs(x))
    exponent = apply(
        "max", apply("shr", apply("bitcast", magnitude, dtype=DType.INT64), _FRACTION) - _BIAS, form.minexp
    )
    inverse_step = apply("bitcast", apply("shl", _BIAS + form.nmant - exponent, _FRACTION), dtype=DType.FLOAT64)
    bits = (exponent - form.minexp) * (1 << form.nmant) + apply("rint", magnitude * inverse_step).astype(DType.INT64)
    bits = apply("where", bits > _bits_of(largest, dtype), _bits_of(np.inf, dtype), bits)
    is_negative = apply("bitcast", x, dtype=DType.INT64) < 0
    if not _bits_of(-0.0, dtype):  # the bits of a negative zero stand for NaN
        is_negative = is_negative & (bits > 0)
    return apply("where", apply("ne", x, x), _bits_of(np.nan, dtype), apply("where", is_negative, bits | sign, bits))


def _exponent_bits(x: Tensor, dtype: np.dtype, saturate: bool, round_mode: str) -> Tensor:
    """A type of the powers of two alone, without a sign or a zero."""
    form, nan = ml_dtypes.finfo(dtype), _bits_of(np.nan, dtype)
    carry = choose("round_mode", round_mode, {"up": (1 << _FRACTION) - 1, "nearest": 1 << _FRACTION - 1, "down": 0})
    magnitude = apply("keep_max", float(form.tiny), apply("keep_min", float(form.max), abs(x)))
    exponent = apply("shr", apply("bitcast", magnitude, dtype=DType.INT64) + carry, _FRACTION) - _BIAS
    is_number = apply("eq", x, x) if saturate else apply("eq", magnitude, abs(x))
    return apply("where", is_number, exponent - form.minexp, nan)
