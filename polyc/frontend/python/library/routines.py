"""NumPy functions that are written in the supported part of Python, and inlined like any other.

Tests on types, ranks and None are decided at compile time, so only one of their arms is translated.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.frontend.python.library.registry import routine, unsupported


def accumulate(ufunc: Any, a: Any, axis: Any, dtype: Any) -> Any:
    result = np.array(a, dtype)
    rows = np.moveaxis(result, axis, 0)
    for i in range(1, len(rows)):
        rows[i] = ufunc(rows[i - 1], rows[i])
    return result


def _position_of_extreme(beats: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """The first of the best, and a NaN is best of all."""
    a = np.asarray(a)
    if np.iscomplexobj(a) or keepdims and axis is None:
        unsupported("argmax and argmin are not supported on complex numbers, or with keepdims and no axis")
    rows = np.ravel(a) if axis is None else np.moveaxis(a, axis, 0)
    if len(rows) == 0:
        raise ValueError("an empty array has no extreme")
    position: Any
    if rows.ndim == 1:
        best, position = rows[0], np.int64(0)
        for i in range(1, len(rows)):
            if not beats(best, rows[i]) and best == best:
                best, position = rows[i], np.int64(i)
    else:
        best, position = rows[0].copy(), np.zeros(rows.shape[1:], np.int64)
        for i in range(1, len(rows)):
            position[...] = np.where(beats(best, rows[i]) | (best != best), position, i)
            best[...] = np.where(position == i, rows[i], best)
    return np.expand_dims(position, axis) if keepdims else position


@routine(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _position_of_extreme(np.greater_equal, a, axis, keepdims)


@routine(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _position_of_extreme(np.less_equal, a, axis, keepdims)


@routine(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(np.tri(m.shape[-2:][0], m.shape[-1], k, bool), m, m.dtype.type(0))


@routine(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(np.tri(m.shape[-2:][0], m.shape[-1], k - 1, bool), m.dtype.type(0), m)


@routine(np.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@routine(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    a = np.asarray(a)
    for _ in tuple(range(n)):
        rows = np.moveaxis(a, axis, -1)
        a = np.moveaxis(
            rows[..., 1:] != rows[..., :-1] if a.dtype == bool else rows[..., 1:] - rows[..., :-1], -1, axis
        )
    return a


@routine(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@routine(np.nansum)
def nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis, keepdims=keepdims)


@routine(np.angle)
def angle(z: Any) -> Any:
    return np.arctan2(np.imag(z) if np.iscomplexobj(z) else 0, np.real(z))


@routine(np.sinc)
def sinc(x: Any) -> Any:
    y = np.pi * np.asarray(x)
    return np.where(y == 0, 1, np.sin(y) / y)[()]


@routine(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    if isinstance(b, (np.ndarray, np.generic, tuple, list)):
        b = np.asarray(b, np.result_type(np.asarray(b), 1.0))
    elif isinstance(b, int):
        b = float(b)
    return (np.abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


@routine(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@routine(np.cov)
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


@routine(np.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("np.cross is supported on vectors of 3 elements")
    return np.stack([a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], -1)


@routine(np.convolve)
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


@routine(np.bincount)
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


@routine(np.searchsorted)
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


@routine(np.histogram)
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


@routine(math.gcd)
def gcd(a: Any, b: Any, /) -> Any:
    x, y = abs(int(a)), abs(int(b))
    while y:
        x, y = y, x % y
    return x


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if modulus == 0 or exponent < 0:
        raise ValueError("pow needs a modulus that is not zero, and here an exponent that is not negative")
    result, square = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * square % modulus
        square = square * square % modulus
        exponent >>= 1
    return result
