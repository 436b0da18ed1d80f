"""Resizing, one axis at a time. The positions and weights of the taps depend on sizes alone, so they are constants.

Positions are exact fractions: one that is whole, or halfway, must not be rounded to the wrong side of its pixel.
But a scale such as 1/3 is itself rounded in the file, so `nearest` by scales rounds each step as ONNX Runtime does.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from polyc.errors import InvalidModelError
from polyc.frontend.onnx.registry import Call, choose, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import picked, repeated
from polyc.graph.values import apply
from polyc.ir import DType, build

_HALF = Fraction(1, 2)
#: ONNX Runtime takes a position this near to the middle between two pixels as a tie.
_TIE = 1e-6
_WHOLE = Fraction(0), Fraction(1)
_ROUNDINGS: dict[str, Callable[[Fraction], int]] = {
    "round_prefer_floor": lambda x: math.ceil(x - _HALF),
    "round_prefer_ceil": lambda x: math.floor(x + _HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
#: The coordinates and roundings with which `nearest` by a whole scale repeats each element.
_REPEATING = {
    *itertools.product(("asymmetric", "tf_half_pixel_for_nn"), ["floor"]),
    *itertools.product(("half_pixel", "pytorch_half_pixel"), ("round_prefer_floor", "round_prefer_ceil")),
}


def cubic_pieces(distance: Any, a: float) -> tuple[Any, Any]:
    """Keys's cubic convolution kernel, at a distance of up to 1 and at one from 1 to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return near, ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a


def _coordinates(mode: str, size: int, length: int, scale: Fraction, start: Fraction, end: Fraction) -> list[Fraction]:
    """Where each of `length` results lies along the input's axis. A mode gives the first position and the step."""
    step, corner_step = 1 / scale, Fraction(size - 1, max(length - 1, 1))
    centered = (step - 1) / 2
    choices = {
        "half_pixel": (centered, step),
        "half_pixel_symmetric": (centered + (size - length * step) / 2, step),
        "pytorch_half_pixel": (centered if length > 1 else 0, step),
        "align_corners": (0, corner_step),
        "asymmetric": (0, step),
        "tf_half_pixel_for_nn": (step / 2, step),
        "tf_crop_and_resize": ((start if length > 1 else (start + end) / 2) * (size - 1), (end - start) * corner_step),
    }
    first, spacing = choose("coordinate_transformation_mode", mode, choices)
    return [first + y * spacing for y in range(length)]


def _rounded_coordinates(mode: str, size: int, length: int, scale: Fraction) -> list[Fraction] | None:
    """`_coordinates` in float32, for the modes that divide by the scale."""
    y, factor, half = np.arange(length, dtype=np.float32), np.float32(scale), np.float32(0.5)
    centered = (y + half) / factor
    margin = np.float32(size / 2) * (1 - np.float32(length) / (factor * np.float32(size)))
    choices = {
        "half_pixel": centered - half,
        "half_pixel_symmetric": (margin + (y.astype(np.float64) + 0.5) / factor - 0.5).astype(np.float32),
        "pytorch_half_pixel": centered - half if length > 1 else y,
        "asymmetric": y / factor,
        "tf_half_pixel_for_nn": centered,
    }
    if mode not in choices:
        return None
    halfway = np.floor(choices[mode]) + half
    return _fractions("positions", np.where(np.abs(choices[mode] - halfway) <= _TIE, halfway, choices[mode]))


def _fractions(name: str, values: np.ndarray) -> list[Fraction]:
    if not np.isfinite(values).all():
        raise InvalidModelError(f"{name} must be finite, not {values.tolist()}")
    return [Fraction(float(value)) for value in values.flat]


def _taps(at: np.ndarray, cubic: float | None, stretch: float) -> tuple[np.ndarray, np.ndarray]:
    """Positions and weights [result, tap] of a linear or cubic kernel that is made `stretch` times as wide."""
    reach = math.ceil((1 if cubic is None else 2) * stretch)
    positions = np.floor(at).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(positions - at[:, None]) / stretch
    if cubic is None:
        return positions, np.maximum(1 - distance, 0)
    return positions, np.select([distance <= 1, distance < 2], cubic_pieces(distance, cubic))


def _repeats(call: Call, scales: Any, count: int) -> list[int] | None:
    """The scales, if there is one for each axis and all are whole numbers."""
    factors = [] if scales is None else _fractions("scales", call.array(scales))
    is_whole = len(factors) == count and all(factor >= 1 and factor.denominator == 1 for factor in factors)
    return [int(factor) for factor in factors] if is_whole else None


def _targets(call: Call, x: Tensor, axes: tuple[int, ...], scales: Any, sizes: Any, policy: str) -> dict[int, Any]:
    """The length and scale of each axis that may change."""
    factors = [] if scales is None else _fractions("scales", call.array(scales).astype(np.float32))
    wanted = [] if sizes is None else call.sizes(sizes)
    if sorted((len(factors), len(wanted))) != [0, len(axes)]:
        raise InvalidModelError(f"exactly one of scales and sizes must be given, for each of {len(axes)} axes")
    if factors:
        if min(factors) <= 0:
            raise InvalidModelError(f"scales must be positive, not {float(min(factors))}")
        changed = [(axis, factor) for axis, factor in zip(axes, factors) if factor != 1]
        # The product is rounded to float32 first, as in ONNX Runtime, so that 0.7 of 10 is 7.
        return {axis: (int(np.float32(factor * call.static(x.extents[axis]))), factor) for axis, factor in changed}
    common = choose("keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": min, "not_smaller": max})
    lengths = {axis: call.static(size) for axis, size in zip(axes, wanted) if common or size != x.extents[axis]}
    ratios = {}
    for axis, length in lengths.items():
        size = call.static(x.extents[axis])
        if length < 0 or (length and not size):
            raise InvalidModelError(f"an axis of {size} elements cannot be resized to {length}")
        ratios[axis] = Fraction(length, size) if size else Fraction(1)
    if common is None:
        return {axis: (lengths[axis], ratios[axis]) for axis in lengths}
    scale = common(ratios.values())
    return {axis: (math.floor(scale * call.static(x.extents[axis]) + _HALF), scale) for axis in axes}


@converter("Resize", wide=True)
def resize(call: Call, x: Tensor, *inputs: Any, **attributes: Any) -> Tensor:
    if call.version < 11:
        return upsample(call, x, *inputs, **attributes)
    return _resize(call, x, *inputs, **attributes)


@converter("Upsample", wide=True)
def upsample(call: Call, x: Tensor, scales: Any, *, mode: str) -> Tensor:
    return _resize(call, x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=None)


def _resize(
    call: Call,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Any = None,
    sizes: Tensor | None = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str | None,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    axes, dtype = shapes.axes_in(axes, x.ndim), x.dtype
    cubic = choose("mode", mode, {"nearest": None, "linear": None, "bilinear": None, "cubic": cubic_coeff_a})
    by_scales = sizes is None or build.ZERO in sizes.extents
    if mode == "nearest" and by_scales and (coordinate_transformation_mode, nearest_mode or "floor") in _REPEATING:
        if repeats := _repeats(call, scales, len(axes)):  # this needs no size, so sizes may stay symbolic
            for axis, count in zip(axes, repeats):
                x = x if count == 1 else repeated(x, axis, x.extents[axis], count)
            return x
    targets = _targets(call, x, axes, scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None
    ends = _fractions("roi", call.array(roi)) if crops else []
    regions = dict(zip(axes, zip(ends, ends[len(ends) // 2 :])))
    for axis in (axis for axis, region in regions.items() if region != _WHOLE):
        targets.setdefault(axis, (call.static(x.extents[axis]), Fraction(1)))
    x = x if mode == "nearest" or dtype.is_float else x.astype(DType.FLOAT64)
    outside = np.zeros((), bool)
    for axis, (length, scale) in sorted(targets.items()):
        size, column = call.static(x.extents[axis]), (length, *[1] * (x.ndim - 1 - axis))
        if not length or build.ZERO in x.extents:
            x = call.full(shapes.replaced(x.extents, axis, length), 0, x.dtype)
            continue
        at = _coordinates(coordinate_transformation_mode, size, length, scale, *regions.get(axis, _WHOLE))
        if crops:
            outside = outside | np.reshape([not 0 <= position <= size - 1 for position in at], column)
        if mode == "nearest":
            if by_scales:
                at = _rounded_coordinates(coordinate_transformation_mode, size, length, scale) or at
            rounding = choose("nearest_mode", nearest_mode or ("floor" if scale >= 1 else "ceil"), _ROUNDINGS)
            x = picked(x, axis, size, np.array([min(max(rounding(position), 0), size - 1) for position in at]))
            continue
        positions, weights = _taps(np.array(at, np.float64), cubic, max(float(1 / scale), 1) if antialias else 1)
        weights = weights * ((positions >= 0) & (positions < size)) if exclude_outside else weights
        weights = (weights / weights.sum(1, keepdims=True)).astype(x.dtype.numpy)
        taps = zip(np.clip(positions, 0, size - 1).T, weights.T)
        first, *others = (apply("gather", x, where, axis=axis) * weight.reshape(column) for where, weight in taps)
        x = sum(others, first)
    if outside.any():
        x = apply("where", outside, extrapolation_value, x)
    if x.dtype is not dtype:
        x = apply("min", apply("max", apply("rint", x), dtype.limits[0]), dtype.limits[1])
    return x.astype(dtype)
