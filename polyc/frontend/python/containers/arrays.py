"""Arrays made of lists on the heap."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.python.containers.primitives import element_types, holds_number, list_depth, nesting


def array(items: Any, dtype: Any = None) -> Any:
    """As in NumPy, the items that are there decide the dtype, and an empty list is a vector of floats."""
    dtypes = element_types(items, False) if dtype is None else (dtype,)
    return _array(items, _shape(items, nesting(items)), list_depth(items), dtypes, float if dtype is None else dtype)


def _array(items: Any, shape: Any, depths: Any, dtypes: Any, empty_type: Any) -> Any:
    """The lists at each of the `depths` may be empty."""
    if len(depths) == 0 or depths[0] == len(shape) and len(dtypes) == 1 and dtypes[0] == empty_type:
        return _narrowest(dtypes, items, lambda dtype: _filled(np.empty(shape, dtype), items))
    if shape[depths[0] - 1] != 0:
        return _array(items, shape, depths[1:], dtypes, empty_type)
    _require_hollow(items, shape[: depths[0]])
    return np.empty((*shape[: depths[0] - 1], 0), empty_type)


def _narrowest(dtypes: Any, items: Any, make: Any) -> Any:
    if len(dtypes) == 1 or _holds(dtypes[0], items):
        return make(dtypes[0])
    return _narrowest(dtypes[1:], items, make)


def operand(items: Any, dtype: Any) -> Any:
    """For a subscript, or a value to store, where an empty list passes for any dtype."""
    dtypes = element_types(items, False) if dtype is None else (dtype,)
    for each in dtypes[:-1]:
        if each.kind != dtypes[-1].kind and len(items) and _holds(each, items):
            raise ValueError("the dtype of this list depends on its items; convert it with np.array and a dtype")
    return _filled(np.empty(_shape(items, nesting(items)), dtypes[-1]), items)


def _holds(dtype: Any, items: Any) -> Any:
    """Can everything in it be cast safely?"""
    if not isinstance(items, (list, tuple)):
        return holds_number(dtype, items)
    if len(items) == 0:
        return holds_number(dtype, 0.0)
    return all(_holds(dtype, item) for item in items)


def _require_hollow(items: Any, shape: Any) -> None:
    if len(items) != shape[0]:
        raise ValueError("the items of an array differ in shape")
    if len(shape) > 1:
        for item in items:
            _require_hollow(item, shape[1:])


def _shape(items: Any, rank: Any) -> Any:
    if rank == 1:
        return (len(items),)
    return (len(items), *(_shape(items[0], rank - 1) if len(items) else (0,) * (rank - 1)))


def _filled(result: Any, items: Any) -> Any:
    if isinstance(items, np.ndarray):
        if items.shape != result.shape:
            raise ValueError("the items of an array differ in shape")
        result[...] = items
        return result
    if len(items) != len(result):
        raise ValueError("the items of an array differ in shape")
    for position, item in enumerate(items):
        if result.ndim > 1:
            _filled(result[position], item)
        else:
            result[position] = item
    return result


def stack(arrays: Any, axis: Any = 0) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to stack")
    return array(arrays) if axis == 0 else np.moveaxis(array(arrays), 0, axis).copy()


def concatenate(arrays: Any, axis: Any = 0) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    return _narrowest(element_types(arrays, True), arrays, lambda dtype: _concatenated(arrays, axis, dtype))


def _concatenated(arrays: Any, axis: Any, dtype: Any) -> Any:
    shape = _part(arrays[0], dtype).shape
    axis = axis + len(shape) if axis < 0 else axis
    total = sum(len(each) if axis == 0 else _part(each, dtype).shape[axis] for each in arrays)
    result = np.empty((*shape[:axis], total, *shape[axis + 1 :]), dtype)
    rows, start = np.moveaxis(result, axis, 0), 0
    for each in arrays:
        part = np.moveaxis(_part(each, dtype), axis, 0)
        _filled(rows[start : start + len(part)], part)
        start += len(part)
    return result


def _part(items: Any, dtype: Any) -> Any:
    return items if isinstance(items, np.ndarray) else np.asarray(items, dtype)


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
