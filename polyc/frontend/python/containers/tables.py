"""Dicts and sets: rows of (is present, key, value) in order of insertion, and a hash table of their positions.

The table is probed linearly, and is at most half full. A removed row stays in it until it is next rebuilt.
"""

from __future__ import annotations

from typing import Any

from polyc.frontend.python.containers.primitives import (
    admit,
    allow_gaps,
    changed_cells,
    empty,
    entries,
    get,
    hash_of,
    may_have_gaps,
    put,
    resize,
    resize_slots,
    row_count,
    set_size,
    slots,
    truncate,
)

_VACANT = -1
_LEAST_SLOTS = 8


def new_dict(pairs: Any = None, /) -> Any:
    table = empty(dict)
    clear(table)
    if pairs is not None:
        update(table, pairs)
    return table


def new_set(iterable: Any = None, /) -> Any:
    table = empty(set)
    clear(table)
    if iterable is not None:
        add_all(table, iterable)
    return table


def clear(table: Any) -> None:
    truncate(table, 0)
    set_size(table, 0)
    resize_slots(table, _LEAST_SLOTS)
    slots(table)[:] = _VACANT


def reindex(table: Any) -> None:
    """Make the hash table for the rows, of which none is removed."""
    count, size = row_count(table), _LEAST_SLOTS
    while size < 3 * count:
        size <<= 1
    resize_slots(table, size)
    positions = slots(table)
    positions[:] = _VACANT
    for row in range(count):
        slot = hash_of(get(table, row)[1]) & (size - 1)
        while positions[slot] != _VACANT:
            slot = (slot + 1) & (size - 1)
        positions[slot] = row


def _rebuild(table: Any) -> None:
    if may_have_gaps(table):
        rows, kept = changed_cells(table), 0
        for row in range(len(rows)):
            if get(table, row)[0]:
                rows[kept] = rows[row]
                kept += 1
        truncate(table, kept)
    reindex(table)


def _find(table: Any, key: Any) -> Any:
    """The key's slot and row, or else the slot for it and `_VACANT`."""
    positions = slots(table)
    mask = len(positions) - 1
    slot = hash_of(key) & mask
    row = int(positions[slot])
    while row != _VACANT:
        is_present, other, _ = get(table, row)
        if is_present and other == key:
            break
        slot = (slot + 1) & mask
        row = int(positions[slot])
    return slot, row


def _insert(table: Any, slot: Any, key: Any, value: Any) -> None:
    admit(table, (True, key, value))
    row = row_count(table)
    resize(table, row + 1)
    put(table, row, (True, key, value))
    set_size(table, len(table) + 1)
    slots(table)[slot] = row
    if 2 * row + 2 > len(slots(table)):
        _rebuild(table)


def _remove(table: Any, row: Any) -> Any:
    allow_gaps(table)
    _, key, value = get(table, row)
    put(table, row, (False, key, value))
    set_size(table, len(table) - 1)
    return value


def compact(table: Any) -> None:
    if may_have_gaps(table) and len(table) != row_count(table):
        _rebuild(table)


def require_unchanged(table: Any, count: Any) -> None:
    if len(table) != count or row_count(table) != count:
        raise RuntimeError("a dict or a set changed size during iteration")


def contains(table: Any, key: Any) -> Any:
    return _find(table, key)[1] != _VACANT


def get_item(table: Any, key: Any) -> Any:
    row = _find(table, key)[1]
    if row == _VACANT:
        raise KeyError(key)
    return get(table, row)[2]


def set_item(table: Any, key: Any, value: Any) -> None:
    slot, row = _find(table, key)
    if row == _VACANT:
        _insert(table, slot, key, value)
    else:
        put(table, row, (True, get(table, row)[1], value))


def get_or(table: Any, key: Any, default: Any = None, /) -> Any:
    row = _find(table, key)[1]
    return default if row == _VACANT else get(table, row)[2]


def setdefault(table: Any, key: Any, default: Any = None, /) -> Any:
    slot, row = _find(table, key)
    if row != _VACANT:
        return get(table, row)[2]
    _insert(table, slot, key, default)
    return default


def pop(table: Any, key: Any, /, *default: Any) -> Any:
    row = _find(table, key)[1]
    if row != _VACANT:
        return _remove(table, row)
    if len(default) == 0:
        raise KeyError(key)
    return default[0]


def popitem(table: Any) -> Any:
    if len(table) == 0:
        raise KeyError("popitem(): dictionary is empty")
    row = row_count(table) - 1
    while not get(table, row)[0]:
        row -= 1
    return get(table, row)[1], _remove(table, row)


def update(table: Any, pairs: Any, /) -> None:
    if isinstance(pairs, dict):
        update(table, pairs.items())
    else:
        for key, value in pairs:
            set_item(table, key, value)


def add(table: Any, key: Any, /) -> None:
    setdefault(table, key)


def add_all(table: Any, iterable: Any, /) -> None:
    if isinstance(iterable, set):
        for _, key, _ in entries(iterable):
            add(table, key)
    else:
        for key in iterable:
            add(table, key)


def unite(table: Any, other: Any, /) -> Any:
    add_all(table, other)
    return table


def discard(table: Any, key: Any, /) -> None:
    pop(table, key, None)


def remove(table: Any, key: Any, /) -> None:
    pop(table, key)


def members(table: Any) -> Any:
    """Of a set, for a use that does not depend on their order."""
    return [key for _, key, _ in entries(table)]


def union(first: Any, second: Any, /) -> Any:
    return unite(new_set(first), second)


def intersection(first: Any, second: Any, /) -> Any:
    others = second if isinstance(second, set) else new_set(second)
    return {key for _, key, _ in entries(first) if key in others}


def difference(first: Any, second: Any, /) -> Any:
    others = second if isinstance(second, set) else new_set(second)
    return {key for _, key, _ in entries(first) if key not in others}
