"""Functions that add, drop, choose or rearrange elements, written in terms of the others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.frontend.numpy.table import NOT_HANDED_OVER, SIZE_FROM_DATA, WRITES_IN_PLACE, Group, routine, unsupported


def _rows(a: Any, axis: Any) -> Any:
    """With the axis in front, where None means the only axis of the flattened array."""
    return np.ravel(a) if axis is None else np.moveaxis(a, axis, 0)


def _restored(rows: Any, axis: Any) -> Any:
    return rows if axis is None else np.moveaxis(rows, 0, axis).copy()


def _is_integer(value: Any) -> Any:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)


@routine(Group.COPIES, "delete", loops=True, untraceable=SIZE_FROM_DATA)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    rows = _rows(arr, axis)
    if _is_integer(obj):
        if not -len(rows) <= obj < len(rows):
            raise IndexError("the index to delete is out of bounds")
        place = obj + len(rows) if obj < 0 else obj
        result = rows[1:].copy()
        result[:place] = rows[:place]
        return _restored(result, axis)
    is_kept = np.ones(len(rows), np.bool_)
    is_kept[obj if isinstance(obj, slice) else np.asarray(obj)] = False
    return _restored(rows[np.flatnonzero(is_kept)], axis)


@routine(Group.COPIES, "insert", loops=True)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    rows = _rows(arr, axis)
    if isinstance(obj, slice) or np.ndim(obj) > 1 or np.asarray(obj).dtype.kind != "i":
        unsupported("np.insert takes a signed integer, or a vector of them")
    places = np.asarray(np.ravel(obj), np.int64)
    if np.any((places < -len(rows)) | (places > len(rows))):
        raise IndexError("the index to insert at is out of bounds")
    places = np.where(places < 0, places + len(rows), places)
    new = np.array(values, rows.dtype)
    new = new.reshape((1,) * (rows.ndim - new.ndim) + new.shape)
    if np.ndim(obj) > 0 and axis is not None:
        new = np.moveaxis(new, axis, 0)
    # At a single place, any number of rows go in.
    count = len(new) if len(places) == 1 else len(places)
    targets = np.empty(count, np.int64)
    if len(places) == 1:
        targets[:] = places[0] + np.arange(count)
    else:
        order = np.argsort(places, stable=True)
        targets[order] = places[order] + np.arange(len(places))
    result, is_old = np.empty((len(rows) + count,) + rows.shape[1:], rows.dtype), np.ones(len(rows) + count, np.bool_)
    result[targets], is_old[targets] = new, False
    taken = 0
    for i in range(len(result)):
        if is_old[i]:
            result[i] = rows[taken]
            taken += 1
    return _restored(result, axis)


def repeat_each(a: Any, repeats: Any, axis: Any) -> Any:
    """`np.repeat` with a count for each element."""
    rows = _rows(a, axis)
    if np.asarray(repeats).dtype.kind not in "biu":
        unsupported("the counts of np.repeat must be integers")
    counts = np.broadcast_to(np.asarray(repeats, np.int64), len(rows))
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values")
    result = np.empty((counts.sum(),) + rows.shape[1:], rows.dtype)
    done = 0
    for i in range(len(rows)):
        for _ in range(counts[i]):
            result[done] = rows[i]
            done += 1
    return _restored(result, axis)


@routine(Group.COPIES, "resize", loops=True)
def resize(a: Any, new_shape: Any) -> Any:
    flat, result = np.ravel(a), np.zeros(new_shape, np.asarray(a).dtype)
    if len(flat) > 0:
        result[...] = flat[np.arange(result.size) % len(flat)].reshape(result.shape)
    return result


@routine(Group.COPIES, "compress", untraceable=SIZE_FROM_DATA)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis)


@routine(Group.COPIES, "extract", untraceable=SIZE_FROM_DATA)
def extract(condition: Any, arr: Any) -> Any:
    return np.take(arr, np.flatnonzero(condition))


@routine(Group.VIEWS, "trim_zeros", loops=True, untraceable=SIZE_FROM_DATA)
def trim_zeros(filt: Any, trim: Any = "fb") -> Any:
    if not isinstance(filt, np.ndarray) or filt.ndim != 1 or trim.lower() not in ("f", "b", "fb", "bf"):
        unsupported("np.trim_zeros takes a vector, and 'f', 'b' or 'fb'")
    start, stop = 0, len(filt)
    while "f" in trim.lower() and start < stop and filt[start] == 0:
        start += 1
    while "b" in trim.lower() and start < stop and filt[stop - 1] == 0:
        stop -= 1
    return filt[start:stop]


@routine(Group.ELEMENTWISE, "select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("there must be one choice for each condition, and at least one")
    dtype = np.result_type(*choicelist, default)
    result = np.asarray(default).astype(dtype)
    for condition, choice in tuple(zip(tuple(condlist), tuple(choicelist)))[::-1]:
        if np.asarray(condition).dtype != bool:
            unsupported("the conditions of np.select must be booleans")
        result = np.where(condition, np.asarray(choice).astype(dtype), result)
    return result


# In place


@routine(Group.IN_PLACE, "put", loops=True, untraceable=WRITES_IN_PLACE)
def put(a: Any, ind: Any, v: Any) -> None:
    places, values = np.ravel(ind).copy(), np.ravel(np.array(v, a.dtype))
    for i in range(len(places) if len(values) > 0 else 0):
        a.flat[places[i]] = values[i % len(values)]


@routine(Group.IN_PLACE, "putmask", loops=True, untraceable=WRITES_IN_PLACE)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if isinstance(values, np.ndarray) and np.result_type(a, values) != a.dtype:
        unsupported("np.putmask needs values that the array's type can hold")
    chosen, source = np.array(mask, np.bool_).reshape(a.shape), np.array(values, a.dtype)
    if source.size > 0:
        a[...] = np.where(chosen, np.resize(source, a.shape), a)


# Shapes


@routine(Group.VIEWS, "atleast_3d")
def atleast_3d(a: Any, /) -> Any:
    a = np.atleast_2d(a)
    return a[:, :, None] if a.ndim == 2 else a


@routine(Group.COPIES, "dstack")
def dstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(a) for a in tup], 2)


@routine(Group.VIEWS, "array_split")
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if not _is_integer(indices_or_sections):
        return np.split(ary, indices_or_sections, axis)
    if indices_or_sections <= 0:
        raise ValueError("number sections must be larger than 0")
    size, longer = divmod(np.shape(ary)[axis], indices_or_sections)
    return np.split(ary, [n * size + min(n, longer) for n in tuple(range(1, indices_or_sections))], axis)


@routine(Group.VIEWS, "hsplit")
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@routine(Group.VIEWS, "vsplit")
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections, 0)


@routine(Group.VIEWS, "dsplit")
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 2)


@routine(Group.CREATION, "asfortranarray", untraceable=NOT_HANDED_OVER)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(np.transpose(a), dtype).T


@routine(Group.COPIES, "diagflat")
def diagflat(v: Any, k: Any = 0) -> Any:
    return np.diag(np.ravel(v), k)


@routine(Group.PRODUCTS, "kron")
def kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    rank = max(a.ndim, b.ndim)
    left, right = (1,) * (rank - a.ndim) + a.shape, (1,) * (rank - b.ndim) + b.shape
    spread = np.expand_dims(a.reshape(left), tuple(range(1, 2 * rank, 2)))
    product = spread * np.expand_dims(b.reshape(right), tuple(range(0, 2 * rank, 2)))
    return np.reshape(product, tuple([m * n for m, n in zip(left, right)]))[()]


# Indices


def _triangle_indices(n: Any, m: Any, k: Any, is_lower: Any) -> Any:
    """Row by row, so that no mask is built."""
    count = 0
    for i in range(n):
        count += len(_columns(i + k, m, is_lower))
    rows, columns = np.empty(count, np.int64), np.empty(count, np.int64)
    done = 0
    for i in range(n):
        for j in _columns(i + k, m, is_lower):
            rows[done], columns[done] = i, j
            done += 1
    return rows, columns


def _columns(diagonal: Any, width: Any, is_lower: Any) -> Any:
    return range(min(diagonal + 1, width)) if is_lower else range(max(diagonal, 0), width)


@routine(Group.CREATION, "tril_indices", loops=True)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return _triangle_indices(n, n if m is None else m, k, True)


@routine(Group.CREATION, "triu_indices", loops=True)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return _triangle_indices(n, n if m is None else m, k, False)


@routine(Group.CREATION, "tril_indices_from")
def tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return np.tril_indices(rows, k, columns)


@routine(Group.CREATION, "triu_indices_from")
def triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return np.triu_indices(rows, k, columns)


@routine(Group.CREATION, "diag_indices")
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


@routine(Group.SORTING, "unravel_index", loops=True)
def unravel_index(indices: Any, shape: Any) -> Any:
    if np.asarray(indices).dtype.kind not in "biu":
        unsupported("np.unravel_index takes integers")
    flat, extents = np.asarray(indices, np.int64)[()], shape if isinstance(shape, (tuple, list)) else (shape,)
    if np.any((flat < 0) | (flat >= math.prod(extents))):
        raise ValueError("an index is out of bounds for this shape")
    return tuple([flat // math.prod(extents[n + 1 :]) % extents[n] for n in tuple(range(len(extents)))])
