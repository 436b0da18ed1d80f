"""NumPy functions that are written in NumPy, in the part of Python that `jit` compiles.

Tests on types, ranks and None are decided at compile time, so only one of their arms is translated.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.frontend.numpy.table import SIZE_FROM_DATA, Group, routine, unsupported


@routine(Group.REDUCTIONS, "trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@routine(Group.REDUCTIONS, "diff")
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    a = np.asarray(a)
    for _ in tuple(range(n)):
        rows = np.moveaxis(a, axis, -1)
        a = np.moveaxis(
            rows[..., 1:] != rows[..., :-1] if a.dtype == bool else rows[..., 1:] - rows[..., :-1], -1, axis
        )
    return a


@routine(Group.REDUCTIONS, "ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@routine(Group.REDUCTIONS, "nansum")
def nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis, keepdims=keepdims)


@routine(Group.COPIES, "append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


@routine(Group.ELEMENTWISE, "angle")
def angle(z: Any) -> Any:
    return np.arctan2(np.imag(z) if np.iscomplexobj(z) else 0, np.real(z))


@routine(Group.ELEMENTWISE, "sinc")
def sinc(x: Any) -> Any:
    y = np.pi * np.asarray(x)
    return np.where(y == 0, 1, np.sin(y) / y)[()]


@routine(Group.ELEMENTWISE, "isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    if isinstance(b, (np.ndarray, np.generic, tuple, list)):
        b = np.asarray(b, np.result_type(np.asarray(b), 1.0))
    elif isinstance(b, int):
        b = 1.0 * b
    return (np.abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


@routine(Group.REDUCTIONS, "allclose", loops=True)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@routine(Group.STATISTICS, "cov", loops=True)
def cov(m: Any, *, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    m = np.asarray(m)
    if m.ndim > 2:
        raise ValueError("m has more than 2 dimensions")
    x = np.array(np.atleast_2d(m if rowvar else m.T), np.result_type(m, np.float64))
    centred = x - x.mean(axis=1, keepdims=True)
    freedom = max(x.shape[1] - ((0 if bias else 1) if ddof is None else ddof), 0)
    result = np.empty((len(x), len(x)), x.dtype)
    for i in range(len(x)):
        result[i, : i + 1] = np.conj(centred[: i + 1]) @ centred[i]
    for i in range(len(x)):
        result[i, : i + 1] *= 1.0 / float(freedom)
        result[:i, i] = np.conj(result[i, :i])
    return np.squeeze(result)


@routine(Group.PRODUCTS, "cross")
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("np.cross is supported on vectors of 3 elements")
    return np.stack([a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], -1)


@routine(Group.PRODUCTS, "convolve", loops=True)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    if a.ndim > 1 or v.ndim > 1 or mode not in ("full", "same", "valid"):
        unsupported("np.convolve takes two vectors, and the mode 'full', 'same' or 'valid'")
    shorter, longer = min(len(a), len(v)), max(len(a), len(v))
    if shorter == 0:
        raise ValueError("cannot convolve an empty array")
    skipped = 0 if mode == "full" else (shorter - 1) // 2 if mode == "same" else shorter - 1
    length = longer + (shorter - 1 if mode == "full" else 0 if mode == "same" else 1 - shorter)
    dtype = np.result_type(a, v)
    result = np.zeros(length, np.float32 if dtype == np.float16 else dtype)
    a, v = np.asarray(a, result.dtype), np.asarray(v, result.dtype)
    for i in range(length):
        for k in range(max(0, i + skipped - len(a) + 1), min(len(v), i + skipped + 1)):
            result[i] += a[i + skipped - k] * v[k]
    return np.asarray(result, dtype)


@routine(Group.STATISTICS, "bincount", loops=True, untraceable=SIZE_FROM_DATA)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    if x.dtype.kind not in ("b", "i", "u"):
        unsupported("np.bincount takes integers")
    if x.ndim != 1 or weights is not None and weights.shape != x.shape:
        raise ValueError("x and weights must be vectors of one length")
    length = minlength
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError("x must have no negative elements")
        length = max(length, int(x[i]) + 1)
    counts = np.zeros(length, np.int64 if weights is None else np.float64)
    for i in range(len(x)):
        counts[int(x[i])] += 1 if weights is None else weights[i]
    return counts


@routine(Group.SORTING, "searchsorted", loops=True)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    if side not in ("left", "right"):
        unsupported("side must be 'left' or 'right'")
    a, keys = np.asarray(a), np.ravel(v)
    if a.ndim != 1 or np.iscomplexobj(a) or np.iscomplexobj(keys):
        unsupported("np.searchsorted is supported on a vector, and not on complex numbers")
    # Unlike a comparison, this rounds where int64 meets uint64.
    keys = np.asarray(keys, np.result_type(a, keys))
    places = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        low, high = 0, len(a)
        while low < high:
            middle = (low + high) // 2
            if _sorts_before(a[middle], keys[i]) if side == "left" else not _sorts_before(keys[i], a[middle]):
                low = middle + 1
            else:
                high = middle
        places[i] = low
    return places.reshape(np.shape(v))[()]


def _sorts_before(a: Any, b: Any) -> Any:
    return (a < b) | (b != b) & (a == a)


@routine(Group.STATISTICS, "histogram", loops=True)
def histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if not isinstance(bins, (int, np.integer)):
        unsupported("np.histogram is supported with a number of bins")
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights must have the shape of a")
    values = np.ravel(a)
    if np.iscomplexobj(values):
        unsupported("np.histogram is not supported on complex numbers")
    kind = values.dtype if values.dtype.kind == "f" else np.dtype(np.float64)
    first: Any
    last: Any
    if range is not None:
        first, last = range
        kind = np.result_type(np.result_type(first, last, values), 1.0)
    elif len(values) == 0:
        first, last = kind.type(0), kind.type(1)
    else:
        first, last = kind.type(values.min()), kind.type(values.max())
    if not (bins > 0 and first <= last and math.isfinite(first) and math.isfinite(last)):
        raise ValueError("a histogram needs at least one bin, and a finite range")
    margin = 0.5 if first == last else 0.0
    edges = np.linspace(first - margin, last + margin, bins + 1, dtype=kind)
    if range is None and len(values) == 0:
        edges[:] = np.linspace(0, 1, bins + 1)
    if not np.all(edges[:-1] < edges[1:]):
        raise ValueError("the range is too narrow for so many bins")
    if weights is None:
        return _binned(values, edges, None, np.int64), edges
    return _binned(values, edges, np.ravel(weights), np.result_type(weights, np.float64)).astype(weights.dtype), edges


def _binned(values: Any, edges: Any, weights: Any, dtype: Any) -> Any:
    count = len(edges) - 1
    totals = np.zeros(count, dtype)
    start = np.float64(edges[0])
    width = edges[count] - start
    for i in range(len(values)):
        x = edges.dtype.type(values[i])
        if edges[0] <= x <= edges[count]:
            # The estimate is off by one at most, and the edges decide.
            guess: Any = min(np.int64((x - start) / width * count), count - 1)
            place = guess - (x < edges[guess]) + ((x >= edges[guess + 1]) & (guess < count - 1))
            totals[place] += 1 if weights is None else weights[i]
    return totals
