"""Averages, covariances and counts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.frontend.numpy.searching import bisect
from polyc.frontend.numpy.table import SIZE_FROM_DATA, Group, routine, unsupported


@routine(Group.STATISTICS, "average", loops=True)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    weights = np.asarray(weights)
    dtype = np.result_type(a, weights, np.float64) if a.dtype.kind in "biu" else np.result_type(a, weights)
    if weights.ndim != a.ndim:
        if weights.ndim != 1 or not isinstance(axis, (int, np.integer)):
            unsupported("the weights must have the shape of the array, or be a vector along one axis")
        if len(weights) != a.shape[axis]:
            raise ValueError("there must be one weight for each position along the axis")
        weights = np.moveaxis(weights.reshape((1,) * (a.ndim - 1) + weights.shape), -1, axis)
    elif weights.shape != a.shape:
        raise TypeError("the weights must have the shape of the array")
    total = np.sum(weights, axis, dtype, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total


def _variables(m: Any, rowvar: Any) -> Any:
    """One to a row."""
    m = np.asarray(m)
    if m.ndim > 2:
        raise ValueError("m has more than 2 dimensions")
    return np.array(np.atleast_2d(m if rowvar else m.T), np.result_type(m, np.float64))


@routine(Group.STATISTICS, "cov", loops=True)
def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    x = _variables(m, rowvar)
    if y is not None:
        # NumPy takes a single row of y for one variable, whatever rowvar says.
        x = np.concatenate((x, _variables(y, rowvar or np.ndim(y) == 2 and len(y) == 1)))
    centred = x - x.mean(axis=1, keepdims=True)
    freedom = max(x.shape[1] - ((0 if bias else 1) if ddof is None else ddof), 0)
    result = np.empty((len(x), len(x)), x.dtype)
    for i in range(len(x)):
        result[i, : i + 1] = np.conj(centred[: i + 1]) @ centred[i]
    for i in range(len(x)):
        result[i, : i + 1] *= 1.0 / float(freedom)
        result[:i, i] = np.conj(result[i, :i])
    return np.squeeze(result)


@routine(Group.STATISTICS, "corrcoef", loops=True)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    c = np.cov(x, y, rowvar)
    if c.dtype.kind == "c":
        unsupported("np.corrcoef is not supported on complex numbers")
    if c.ndim == 0:
        return c / c
    spread = np.sqrt(np.diagonal(c))
    return np.clip(c / spread[:, None] / spread, -1, 1)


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


@routine(Group.STATISTICS, "histogram", loops=True)
def histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights must have the shape of a")
    values = np.ravel(a)
    if np.iscomplexobj(values):
        unsupported("np.histogram is not supported on complex numbers")
    if isinstance(bins, str):
        unsupported("np.histogram takes a number of bins, or their edges")
    if np.ndim(bins) > 0:
        if weights is not None and np.asarray(weights).dtype == bool:
            unsupported("weights cannot be booleans")
        given = np.asarray(bins)
        return _binned_by_search(values, given, None if weights is None else np.ravel(weights)), given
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


def _binned_by_search(values: Any, edges: Any, weights: Any) -> Any:
    if edges.ndim != 1 or len(edges) == 0 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("bins must be a vector that increases monotonically")
    count = len(edges) - 1
    totals = np.zeros(count, np.int64 if weights is None else weights.dtype)
    for i in range(len(values)):
        if count > 0 and edges[0] <= values[i] <= edges[count]:
            totals[min(bisect(edges, values[i], "right"), count) - 1] += 1 if weights is None else weights[i]
    return totals
