"""Quantized tensors, with each rounding where LiteRT has it. An error of one step would grow from layer to layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyc.graph.dag import Tensor
from polyc.graph.ops.quantized import centered
from polyc.graph.values import apply
from polyc.ir import DType

_ONE = np.float32(1)
#: The bits after the point in the larger factor of a sum.
_SUM_BITS = 20


@dataclass(frozen=True, eq=False)
class Quantization:
    """An integer q stands for (q - zero) · scale. Both broadcast against the tensor."""

    scale: np.ndarray
    zero: np.ndarray

    def same_as(self, other: Quantization) -> bool:
        pairs = (self.scale, other.scale), (self.zero, other.zero)
        return self.zero.dtype == other.zero.dtype and all(np.array_equal(*pair) for pair in pairs)

    def centered(self, q: Tensor) -> Tensor:
        return centered(q, q.context.constant(self.zero))

    def real(self, q: Tensor) -> Tensor:
        if q.dtype is DType.INT64:  # a bias, whose zero point is 0
            return q.astype(DType.FLOAT32) * self.scale
        return apply("dequantize", q, self.scale, self.zero)

    def stored(self, x: Tensor, unit: np.ndarray | np.float32 = _ONE) -> Tensor:
        """The integers that are nearest to x · unit."""
        return apply("quantize", x.astype(DType.FLOAT32) * (unit / self.scale), _ONE, self.zero)

    def level(self, bound: float) -> int:
        """The integer for a bound of an activation. A half rounds away from zero."""
        steps = float(np.float32(bound) / self.scale.item())
        return int(math.copysign(math.floor(abs(steps) + 0.5), steps)) + self.zero.item()


def fixed_point_sum(terms: Sequence[tuple[Tensor, Quantization, int]], result: Quantization) -> Tensor:
    """Σ sign · term in the result's integers. The ratios of the scales are fixed-point numbers, and halves round up."""
    ratios = [float(own.scale / result.scale) for _, own, _ in terms]
    shift = _SUM_BITS + 1 - math.frexp(max(ratios))[1]
    a, b = (own.centered(q) * (sign * round(ratio * 2**shift)) for (q, own, sign), ratio in zip(terms, ratios))
    steps = apply("shr", a + b + (1 << shift - 1), shift) + result.zero.item()
    low, high = terms[0][0].dtype.limits
    return apply("min", apply("max", steps, low), high).astype(result.zero.dtype)


def dynamically_quantized(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Integers about 0 and their scale, for 256 levels that span 0 and the elements along `axes`."""
    low, high = apply("min", x.min(axes, keepdims=True), 0), apply("max", x.max(axes, keepdims=True), 0)
    factor = apply("where", apply("eq", low, high), 1, 255 / (high - low))
    zero = apply("quantize", -128 - low * factor, _ONE, np.int8(0))
    return centered(apply("quantize", x * factor, _ONE, zero), zero), 1 / factor
