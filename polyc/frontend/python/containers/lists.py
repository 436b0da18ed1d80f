"""Lists on the heap. What only moves items works on their cells, so it is one whole-array statement for any form."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.python.containers.primitives import (
    admit,
    cells,
    changed_cells,
    empty,
    empty_like,
    get,
    put,
    resize,
    truncate,
)
from polyc.frontend.python.operators import NAN_IDENTITY


def fill(items: Any, values: Any) -> None:
    """Give an empty list the values of a tuple."""
    for value in values:
        admit(items, value)
    resize(items, len(values))
    for position, value in enumerate(values):
        put(items, position, value)


def of(iterable: Any = (), /) -> Any:
    items = empty(list)
    extend(items, iterable)
    return items


def append(items: Any, value: Any, /) -> None:
    admit(items, value)
    count = len(items)
    resize(items, count + 1)
    put(items, count, value)


def extend(items: Any, iterable: Any, /) -> None:
    if isinstance(iterable, list):  # It may be the list itself.
        for position in range(len(iterable)):
            append(items, iterable[position])
    else:
        for value in iterable:
            append(items, value)


def insert(items: Any, index: Any, value: Any, /) -> None:
    admit(items, value)
    count = len(items)
    position = max(int(index) + count, 0) if index < 0 else min(int(index), count)
    resize(items, count + 1)
    rows = changed_cells(items)
    rows[position + 1 :] = rows[position:-1]
    put(items, position, value)


def pop(items: Any, index: Any = None, /) -> Any:
    if index is not None:
        value = items[index]
        delete(items, index)
        return value
    last = len(items) - 1
    if last < 0:
        raise IndexError("pop from empty list")
    value = get(items, last)
    truncate(items, last)
    return value


def delete(items: Any, index: Any) -> None:
    count = len(items)
    position = int(index) + count if index < 0 else int(index)
    if position < 0 or position >= count:
        raise IndexError("list assignment index out of range")
    rows = changed_cells(items)
    rows[position:-1] = rows[position + 1 :]
    truncate(items, count - 1)


def remove(items: Any, value: Any, /) -> None:
    delete(items, index(items, value))


def clear(items: Any) -> None:
    truncate(items, 0)


def reverse(items: Any) -> None:
    rows = changed_cells(items)
    rows[:] = rows[::-1]


def copy(items: Any) -> Any:
    return get_slice(items, slice(None))


def get_slice(items: Any, key: Any) -> Any:
    result = empty_like(items)
    resize(result, len(cells(items)[key]))
    cells(result)[:] = cells(items)[key]
    return result


def set_slice(items: Any, key: Any, iterable: Any) -> None:
    new = empty_like(items)
    extend(new, iterable)
    if key.step is not None and key.step != 1:
        if len(new) != len(cells(items)[key]):
            raise ValueError("attempt to assign a sequence to an extended slice of another size")
        changed_cells(items)[key] = cells(new)
        return
    start = 0 if key.start is None else len(cells(items)[: key.start])
    extend(new, items[start + len(cells(items)[key]) :])
    resize(items, start + len(new))
    cells(items)[start:] = cells(new)


def delete_slice(items: Any, key: Any) -> None:
    is_kept = np.ones(len(items), np.bool_)
    is_kept[key] = False
    rows, kept = changed_cells(items), 0
    for position in range(len(rows)):
        if is_kept[position]:
            rows[kept] = rows[position]
            kept += 1
    truncate(items, kept)


def add(first: Any, second: Any) -> Any:
    result = of(first)
    extend(result, second)
    return result


def add_in_place(items: Any, iterable: Any) -> Any:
    extend(items, iterable)
    return items


def multiply(items: Any, times: Any) -> Any:
    return multiply_in_place(of(items), times)


def multiply_in_place(items: Any, times: Any) -> Any:
    count = len(items)
    resize(items, count * max(int(times), 0))
    rows = cells(items)
    for position in range(count, len(rows)):
        rows[position] = rows[position - count]
    return items


def matches(item: Any, value: Any) -> Any:
    if value != value and item != item:
        raise ValueError(NAN_IDENTITY)
    return item == value


def contains(items: Any, value: Any) -> Any:
    return any(matches(item, value) for item in items)


def count(items: Any, value: Any, /) -> Any:
    return sum(1 for item in items if matches(item, value))


def index(items: Any, value: Any, start: Any = None, stop: Any = None, /) -> Any:
    first = 0 if start is None else len(cells(items)[:start])
    for position in range(first, len(cells(items)[:stop])):
        if matches(get(items, position), value):
            return position
    raise ValueError("the value is not in the list")


def equal(first: Any, second: Any) -> Any:
    return len(first) == len(second) and all(matches(a, b) for a, b in zip(first, second))


def unequal(first: Any, second: Any) -> Any:
    return not equal(first, second)
