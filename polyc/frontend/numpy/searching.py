"""Searches in sorted vectors, and vectors as sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.numpy.table import SIZE_FROM_DATA, Group, routine, unsupported


def _sorts_before(a: Any, b: Any) -> Any:
    return (a < b) | (b != b) & (a == a)


def _precedes(item: Any, key: Any, side: Any) -> Any:
    """Does the key go after this item? NaN sorts last."""
    return _sorts_before(item, key) if side == "left" else (item <= key) | (key != key)


def bisect(a: Any, key: Any, side: Any) -> Any:
    """Where the key goes in a sorted vector.

    The place lies from `low` to `low + count`. The rounds depend on the length alone, so no branch is on data.
    """
    low, count = np.int64(0), np.int64(len(a))
    while count > 0:
        half = count >> 1
        middle = low + half
        low = np.where(_precedes(a[middle], key, side), low + (count - half), low)[()]  # type: ignore[assignment]
        count = half
    return low


@routine(Group.SORTING, "searchsorted", loops=True)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right"):
        unsupported("side must be 'left' or 'right'")
    a, keys = np.asarray(a), np.ravel(v)
    if a.ndim != 1 or np.iscomplexobj(a) or np.iscomplexobj(keys):
        unsupported("np.searchsorted is supported on a vector, and not on complex numbers")
    if sorter is not None:
        if np.shape(sorter) != a.shape or np.any(np.asarray(sorter) < 0):
            raise ValueError("sorter must hold one position for each element")
        a = np.take(a, sorter)
    # Unlike a comparison, this rounds where int64 meets uint64.
    keys = np.asarray(keys, np.result_type(a, keys))
    places = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        places[i] = bisect(a, keys[i], side)
    return places.reshape(np.shape(v))[()]


@routine(Group.SORTING, "digitize", loops=True)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = np.asarray(bins)
    if bins.ndim != 1 or np.iscomplexobj(bins):
        unsupported("the bins of np.digitize must be a vector, and not complex")
    side: Any = "left" if right else "right"
    edges = np.asarray(bins, np.float64)
    # The first step that is not flat gives the direction. Only a step against it is an error.
    rises, first = True, 0
    while first < len(edges) - 1 and edges[first] == edges[first + 1]:
        first += 1
    if first < len(edges) - 1:
        rises = bool(edges[first] < edges[first + 1])
    if np.any(edges[:-1] > edges[1:]) if rises else np.any(edges[first + 1 : -1] < edges[first + 2 :]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    if rises:
        return np.searchsorted(bins, x, side)
    return len(bins) - np.searchsorted(bins[::-1], x, side)


@routine(Group.SORTING, "interp", loops=True)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if np.iscomplexobj(x) or np.iscomplexobj(xp) or np.iscomplexobj(fp):
        unsupported("np.interp is not supported on complex numbers")
    points, xp, fp = np.asarray(np.ravel(x), np.float64), np.asarray(xp, np.float64), np.asarray(fp, np.float64)
    if xp.ndim != 1 or fp.shape != xp.shape or len(xp) == 0 and len(points) > 0:
        raise ValueError("xp and fp must be vectors of one length, and not empty")
    result, last = np.empty(len(points)), len(xp) - 1
    for i in range(len(points)):
        point = points[i]
        if point > xp[last]:
            result[i] = fp[last] if right is None else right
        elif point < xp[0]:
            result[i] = fp[0] if left is None else left
        elif np.isnan(point) and last > 0:
            result[i] = point
        else:
            j = max(bisect(xp, point, "right") - 1, 0)
            result[i] = fp[j] if j == last or xp[j] == point else _on_line(point, xp[j], fp[j], xp[j + 1], fp[j + 1])
    return result.reshape(np.shape(x))[()]


def _on_line(x: Any, x0: Any, y0: Any, x1: Any, y1: Any) -> Any:
    """An infinity may spoil the line from one end, and not from the other."""
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if np.isnan(y):
        y = slope * (x - x1) + y1
    return y0 if np.isnan(y) and y0 == y1 else y


@routine(Group.SORTING, "argwhere", untraceable=SIZE_FROM_DATA)
def argwhere(a: Any) -> Any:
    if np.ndim(a) == 0:
        unsupported("np.argwhere needs at least one axis here")
    return np.stack(np.nonzero(a), 1)


# Sets


@routine(Group.SETS, "unique", loops=True, untraceable=SIZE_FROM_DATA)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    *,
    equal_nan: Any = True,
) -> Any:
    flat = np.ravel(ar)
    if np.iscomplexobj(flat):
        unsupported("np.unique is not supported on complex numbers")
    if return_index or return_inverse:
        order = np.argsort(flat, stable=return_index)
        values = flat[order]
    else:
        values = np.sort(flat)
    is_first = np.ones(len(values), np.bool_)
    is_first[1:] = _sorts_before(values[:-1], values[1:]) if equal_nan else values[:-1] != values[1:]
    starts = np.flatnonzero(is_first)
    results: Any = (values[starts],)
    if return_index:
        results += (order[starts],)
    if return_inverse:
        inverse = np.empty(len(values), np.int64)
        inverse[order] = np.cumsum(is_first) - 1
        results += (inverse.reshape(np.shape(ar)),)
    if return_counts:
        counts = len(values) - starts
        counts[:-1] = starts[1:] - starts[:-1]
        results += (counts,)
    return results if len(results) > 1 else results[0]


@routine(Group.SETS, "isin", loops=True)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    keys = np.ravel(element)
    if np.iscomplexobj(keys) or np.iscomplexobj(test_elements):
        unsupported("np.isin is not supported on complex numbers")
    members = np.sort(test_elements, None)
    found = np.empty(len(keys), np.bool_)
    for i in range(len(keys)):
        place = bisect(members, keys[i], "left")
        found[i] = (place < len(members) and bool(members[place] == keys[i])) != invert
    return found.reshape(np.shape(element))


def _members(a: Any, assume_unique: Any) -> Any:
    return np.ravel(a) if assume_unique else np.unique(a)


def _merged(ar1: Any, ar2: Any, assume_unique: Any) -> Any:
    """Sorted, so that a member of both comes twice in a row."""
    return np.sort(np.concatenate((_members(ar1, assume_unique), _members(ar2, assume_unique))))


@routine(Group.SETS, "union1d", untraceable=SIZE_FROM_DATA)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((np.ravel(ar1), np.ravel(ar2))))


@routine(Group.SETS, "intersect1d", untraceable=SIZE_FROM_DATA)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    if return_indices:
        first, in_first = (np.ravel(ar1), np.arange(np.size(ar1))) if assume_unique else np.unique(ar1, True)
        second, in_second = (np.ravel(ar2), np.arange(np.size(ar2))) if assume_unique else np.unique(ar2, True)
        values = np.concatenate((first, second))
        order = np.argsort(values, stable=True)
        pairs = np.flatnonzero(values[order[:-1]] == values[order[1:]])
        return values[order[pairs]], in_first[order[pairs]], in_second[order[pairs + 1] - len(first)]
    both = _merged(ar1, ar2, assume_unique)
    return both[np.flatnonzero(both[:-1] == both[1:])]


@routine(Group.SETS, "setxor1d", loops=True, untraceable=SIZE_FROM_DATA)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    both = _merged(ar1, ar2, assume_unique)
    is_single, differs = np.ones(len(both), np.bool_), both[:-1] != both[1:]
    is_single[1:] = differs
    is_single[:-1] &= differs
    return both[np.flatnonzero(is_single)]


@routine(Group.SETS, "setdiff1d", untraceable=SIZE_FROM_DATA)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    members = _members(ar1, assume_unique)
    return members[np.flatnonzero(np.isin(members, ar2, invert=True))]
