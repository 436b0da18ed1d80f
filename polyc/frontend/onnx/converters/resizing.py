"""Resizing, one axis at a time. The positions and weights of the taps depend on sizes alone, so they are constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polyc.errors import InvalidModelError
from polyc.frontend.onnx.registry import Call, choose, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.values import apply
from polyc.ir import DType, build

_ROUNDINGS: dict[str, Callable[..., Any]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def cubic_pieces(distance: Any, a: float) -> tuple[Any, Any]:
    """Keys's cubic convolution kernel, at a distance of up to 1 and at one from 1 to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return near, ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a


def _coordinates(mode: str, size: int, length: int, scale: float, start: float, end: float) -> np.ndarray:
    """Where each of `length` results lies along the input's axis."""
    y = np.arange(length, dtype=np.float64)
    centered = (y + 0.5) / scale - 0.5
    spread = y * (size - 1) / max(length - 1, 1)
    choices = {
        "half_pixel": centered,
        "half_pixel_symmetric": centered + size / 2 * (1 - length / (scale * size)),
        "pytorch_half_pixel": centered if length > 1 else y,
        "align_corners": spread,
        "asymmetric": y / scale,
        "tf_half_pixel_for_nn": centered + 0.5,
        "tf_crop_and_resize": start * (size - 1) + (end - start) * (spread if length > 1 else y + (size - 1) / 2),
    }
    return choose("coordinate_transformation_mode", mode, choices)


def _taps(at: np.ndarray, cubic: float | None, stretch: float) -> tuple[np.ndarray, np.ndarray]:
    """Positions and weights [result, tap] of a linear or cubic kernel that is made `stretch` times as wide."""
    reach = math.ceil((1 if cubic is None else 2) * stretch)
    positions = np.floor(at).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(positions - at[:, None]) / stretch
    if cubic is None:
        return positions, np.maximum(1 - distance, 0)
    return positions, np.select([distance <= 1, distance < 2], cubic_pieces(distance, cubic))


def _picked(call: Call, x: Tensor, positions: np.ndarray, axis: int) -> Tensor:
    """Where each element is just repeated, the subscripts stay affine."""
    size = call.static(x.extents[axis])
    repeats = len(positions) // size
    if not np.array_equal(positions, np.arange(size).repeat(repeats)):
        return apply("gather", x, positions, axis=axis)
    spread = x.reshape(shapes.replaced(x.extents, axis, size, 1)).broadcast_to(
        shapes.replaced(x.extents, axis, size, repeats)
    )
    return spread.reshape(shapes.replaced(x.extents, axis, size * repeats))


def _targets(call: Call, x: Tensor, axes: tuple[int, ...], scales: Any, sizes: Any, policy: str) -> dict[int, Any]:
    """The length and scale of each axis that may change."""
    factors = [] if scales is None else list(call.array(scales).astype(np.float32).flat)
    wanted = [] if sizes is None else call.sizes(sizes)
    if sorted((len(factors), len(wanted))) != [0, len(axes)]:
        raise InvalidModelError(f"exactly one of scales and sizes must be given, for each of {len(axes)} axes")
    if factors:
        changed = [(axis, float(factor)) for axis, factor in zip(axes, factors) if factor != 1]
        return {axis: (int(np.float32(factor * call.static(x.extents[axis]))), factor) for axis, factor in changed}
    common = choose("keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": min, "not_smaller": max})
    lengths = {axis: call.static(size) for axis, size in zip(axes, wanted) if common or size != x.extents[axis]}
    ratios = {axis: length / call.static(x.extents[axis]) for axis, length in lengths.items()}
    if common is None:
        return {axis: (lengths[axis], ratios[axis]) for axis in lengths}
    scale = common(ratios.values())
    return {axis: (int(scale * call.static(x.extents[axis]) + 0.5), scale) for axis in axes}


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
    targets = _targets(call, x, axes, scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None
    regions = dict(zip(axes, call.array(roi).astype(np.float64).reshape(2, -1).T)) if crops else {}
    for axis in (axis for axis, region in regions.items() if tuple(region) != (0, 1)):
        targets.setdefault(axis, (call.static(x.extents[axis]), 1.0))
    x = x if mode == "nearest" or dtype.is_float else x.astype(DType.FLOAT64)
    outside = np.zeros((), bool)
    for axis, (length, scale) in sorted(targets.items()):
        size, column = call.static(x.extents[axis]), (length, *[1] * (x.ndim - 1 - axis))
        if not length or build.ZERO in x.extents:
            x = call.full(shapes.replaced(x.extents, axis, length), 0, x.dtype)
            continue
        at = _coordinates(coordinate_transformation_mode, size, length, scale, *regions.get(axis, (0, 1)))
        if crops:
            outside = outside | ((at < 0) | (at > size - 1)).reshape(column)
        if mode == "nearest":
            rounding = choose("nearest_mode", nearest_mode or ("floor" if scale >= 1 else "ceil"), _ROUNDINGS)
            x = _picked(call, x, np.clip(rounding(at), 0, size - 1).astype(np.int64), axis)
            continue
        positions, weights = _taps(at, cubic, max(1 / scale, 1) if antialias else 1)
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
