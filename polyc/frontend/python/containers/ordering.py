"""Comparing tuples, sorting lists, and `heapq`. Each leaves the items in the order that CPython does."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.python.containers import lists
from polyc.frontend.python.containers.primitives import admit, changed_cells, get, put, resize

_NO_DEFAULT = object()


def compare_tuples(compare: Any, first: Any, second: Any) -> Any:
    if len(first) == 0 or len(second) == 0:
        return compare(len(first), len(second))
    if first[0] == second[0]:
        return compare_tuples(compare, first[1:], second[1:])
    return bool(compare(first[0], second[0]))


def extreme(beats: Any, iterable: Any, *, key: Any = None, default: Any = _NO_DEFAULT) -> Any:
    """`min` or `max`: the first item that no other beats."""
    items = lists.of(iterable)
    if len(items) == 0:
        if default is _NO_DEFAULT:
            raise ValueError("there are no items to compare")
        return default
    keys, best = _keys(items, key), 0
    for position in range(1, len(items)):
        if beats(get(keys, position), get(keys, best)):
            best = position
    return get(items, best)


def sort(items: Any, *, key: Any = None, reverse: Any = False) -> None:
    """A stable merge sort of the positions. Where a NaN lands would depend on the method, so there must be none."""
    keys, count = _keys(items, key), len(items)
    for each in keys:
        if each != each:
            raise ValueError("a list with a NaN has no sorted order")
    runs = np.empty((2, count), np.int64)
    runs[0] = np.arange(count)
    width, source = 1, 0
    while width < count:
        start = 0
        while start < count:
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for position in range(start, stop):
                takes_right = left == middle
                if left < middle and right < stop:
                    a, b = get(keys, runs[source, left]), get(keys, runs[source, right])
                    takes_right = bool(a < b if reverse else b < a)
                runs[1 - source, position] = runs[source, right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
            start = stop
        width, source = 2 * width, 1 - source
    rows = changed_cells(items)
    rows[:] = rows[runs[source]]


def sorted_list(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = lists.of(iterable)
    sort(items, key=key, reverse=reverse)
    return items


def _keys(items: Any, key: Any) -> Any:
    return items if key is None else [key(item) for item in items]


def heappush(heap: Any, item: Any, /) -> None:
    admit(heap, item)
    resize(heap, len(heap) + 1)
    _rise(heap, 0, len(heap) - 1, item)


def heappop(heap: Any, /) -> Any:
    last = lists.pop(heap)
    return heapreplace(heap, last) if heap else last


def heapreplace(heap: Any, item: Any, /) -> Any:
    least = heap[0]
    _sink(heap, 0, item)
    return least


def heappushpop(heap: Any, item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and get(heap, 0) < item else item


def heapify(heap: Any, /) -> None:
    for root in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, root, get(heap, root))


def _rise(heap: Any, root: Any, hole: Any, item: Any) -> None:
    """Move the hole up past the parents that exceed the item, as far as the root, and put the item in it."""
    while hole > root:
        parent = get(heap, (hole - 1) >> 1)
        if not item < parent:
            break
        put(heap, hole, parent)
        hole = (hole - 1) >> 1
    put(heap, hole, item)


def _sink(heap: Any, root: Any, item: Any) -> None:
    """Move a hole from the root to a leaf by way of the lesser children, and let the item rise from there."""
    hole, count = root, len(heap)
    while hole < count >> 1:
        child = 2 * hole + 1
        if child + 1 < count and not get(heap, child) < get(heap, child + 1):
            child += 1
        put(heap, hole, get(heap, child))
        hole = child
    _rise(heap, root, hole, item)
