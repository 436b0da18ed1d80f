"""Medians and quantiles. Each sorts the elements that go into one result, which puts any NaN last."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.frontend.numpy.table import Group, routine, unsupported

#: The methods that pick an element, and those that interpolate between two.
_PICKING, _INTERPOLATING = ("lower", "higher", "nearest"), ("linear", "midpoint")


def _sorted_rows(a: Any, axis: Any) -> Any:
    """A matrix with a row for each result, and the shape of the results."""
    if a.dtype.kind == "c":
        unsupported("medians and quantiles are not supported on complex numbers")
    axes = _axes(a, axis)
    moved = np.moveaxis(a, axes, tuple(range(-len(axes), 0)))
    shape = moved.shape[: a.ndim - len(axes)]
    return np.sort(moved.reshape(math.prod(shape), math.prod(moved.shape[len(shape) :]))), shape


def _axes(a: Any, axis: Any) -> Any:
    return tuple(range(a.ndim)) if axis is None else axis if isinstance(axis, (tuple, list)) else (axis,)


def _shaped(result: Any, shape: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    if keepdims:
        return np.expand_dims(result.reshape(shape), tuple([n % a.ndim - a.ndim for n in _axes(a, axis)]))
    return result.reshape(shape)[()]


def _usable(row: Any, skips_nan: Any) -> Any:
    """How many elements of a sorted row count. If none do, the result is NaN."""
    count = len(row)
    if row.dtype.kind == "f":
        if skips_nan:
            count = int(np.sum(row == row))
        elif count > 0 and np.isnan(row[count - 1]):
            count = 0
    return count


def _median(a: Any, axis: Any, keepdims: Any, skips_nan: Any) -> Any:
    rows, shape = _sorted_rows(a, axis)
    result = np.empty(len(rows), a.dtype if a.dtype.kind == "f" else np.float64)
    wide = np.result_type(result, np.float32).type
    for i in range(len(rows)):
        count = _usable(rows[i], skips_nan)
        if count == 0:
            result[i] = np.nan
        elif count % 2:
            result[i] = rows[i, count // 2]
        else:
            result[i] = (wide(rows[i, count // 2 - 1]) + wide(rows[i, count // 2])) / 2
    return _shaped(result, shape, a, axis, keepdims)


@routine(Group.STATISTICS, "median", loops=True)
def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _median(np.asarray(a), axis, keepdims, False)


@routine(Group.STATISTICS, "nanmedian", loops=True)
def nanmedian(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _median(np.asarray(a), axis, keepdims, True)


def _quantile(a: Any, q: Any, axis: Any, method: Any, keepdims: Any, skips_nan: Any) -> Any:
    if method not in _PICKING + _INTERPOLATING:
        unsupported("the method of a quantile must be 'linear', 'lower', 'higher', 'midpoint' or 'nearest'")
    fractions = np.ravel(q)
    if fractions.dtype.kind == "c":
        unsupported("a quantile cannot be complex")
    if skips_nan and np.ndim(q) > 1:
        unsupported("np.nanquantile takes a number or a vector of quantiles")
    picks = method in _PICKING or method == "linear" and fractions.dtype.kind != "f"
    if a.dtype == bool and not picks:
        unsupported("booleans cannot be interpolated")
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    rows, shape = _sorted_rows(a, axis)
    if skips_nan and a.size == 0 and (np.ndim(q) > 0 or picks and a.dtype.kind != "f"):
        raise ValueError("these quantiles of an empty array are not supported")
    if not skips_nan and rows.shape[1] == 0:
        raise IndexError("an empty array has no quantiles")
    # A Python number takes the precision of the array.
    is_weak = type(q) in (int, float)
    weight_type = np.result_type(a, 1.0) if is_weak else np.result_type(fractions, 1.0)
    result = np.empty((len(fractions), len(rows)), a.dtype if picks else np.result_type(a, weight_type))
    for i in range(len(rows)):
        count = _usable(rows[i], skips_nan)
        for j in range(len(fractions)):
            if result.dtype.kind == "f" and count == 0:
                result[j, i] = np.nan
            elif picks:
                rounding = np.ceil if method == "higher" else np.rint if method == "nearest" else np.floor
                result[j, i] = rows[i, int(rounding((count - 1) * fractions[j]))]
            else:
                result[j, i] = _interpolated(rows[i], count, (count - 1) * fractions[j], method, weight_type.type)
    return _shaped(result, np.shape(q) + shape, a, axis, keepdims)


def _interpolated(row: Any, count: Any, place: Any, method: Any, weight_type: Any) -> Any:
    """From the nearer end, so that the result is monotonic and exact at both."""
    below = min(int(place), count - 1)
    low, high = row[below], row[min(below + 1, count - 1)]
    weight = np.float64(place) - below if method == "linear" else np.float64(0.5 * (place != below))
    if weight < 0.5:
        return low + (high - low) * weight_type(weight)
    return high - (high - low) * weight_type(1 - weight)


def _fraction(percent: Any) -> Any:
    return percent / 100 if type(percent) in (int, float) else np.true_divide(percent, 100)


@routine(Group.STATISTICS, "quantile", loops=True)
def quantile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    return _quantile(np.asarray(a), q, axis, method, keepdims, False)


@routine(Group.STATISTICS, "nanquantile", loops=True)
def nanquantile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    return _quantile(np.asarray(a), q, axis, method, keepdims, True)


@routine(Group.STATISTICS, "percentile", loops=True)
def percentile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    return _quantile(np.asarray(a), _fraction(q), axis, method, keepdims, False)


@routine(Group.STATISTICS, "nanpercentile", loops=True)
def nanpercentile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    return _quantile(np.asarray(a), _fraction(q), axis, method, keepdims, True)
