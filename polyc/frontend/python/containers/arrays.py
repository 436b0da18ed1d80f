"""Arrays made of lists on the heap."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.python.containers.primitives import element_type, listed, nesting, require_type


def array(items: Any, dtype: Any = None) -> Any:
    result = np.empty(_shape(items, nesting(items)), element_type(items) if dtype is None else dtype)
    _copy(result, items, dtype is None)
    return listed(result) if dtype is None else result


def _shape(items: Any, rank: Any) -> Any:
    if rank == 1:
        return (len(items),)
    return (len(items), *(_shape(items[0], rank - 1) if len(items) else (0,) * (rank - 1)))


def _copy(result: Any, items: Any, is_inferred: Any) -> None:
    if isinstance(items, np.ndarray):
        if items.shape != result.shape:
            raise ValueError("the items of an array differ in shape")
        result[...] = items
        return
    if len(items) != len(result):
        raise ValueError("the items of an array differ in shape")
    for position, item in enumerate(items):
        if result.ndim > 1:
            _copy(result[position], item, is_inferred)
        else:
            if is_inferred:
                require_type(item, result.dtype)
            result[position] = item


def stack(arrays: Any, axis: Any = 0) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to stack")
    return array(arrays) if axis == 0 else np.moveaxis(array(arrays), 0, axis).copy()


def concatenate(arrays: Any, axis: Any = 0) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    shape = np.asarray(arrays[0]).shape
    axis = axis + len(shape) if axis < 0 else axis
    total = sum(len(each) if axis == 0 else np.asarray(each).shape[axis] for each in arrays)
    result = np.empty((*shape[:axis], total, *shape[axis + 1 :]), element_type(arrays))
    rows, start = np.moveaxis(result, axis, 0), 0
    for each in arrays:
        part = np.moveaxis(np.asarray(each), axis, 0)
        _copy(rows[start : start + len(part)], part, False)
        start += len(part)
    return result


def vstack(arrays: Any) -> Any:
    return (
        concatenate(arrays)
        if nesting(arrays) > 2
        else stack(arrays)[:, None]
        if nesting(arrays) == 1
        else stack(arrays)
    )


def hstack(arrays: Any) -> Any:
    return concatenate(arrays, int(nesting(arrays) > 2)) if nesting(arrays) > 1 else stack(arrays)


def column_stack(arrays: Any) -> Any:
    return concatenate(arrays, 1) if nesting(arrays) > 2 else np.atleast_2d(stack(arrays, -1))
