"""Dicts and sets: rows of (hash, key, value) in order of insertion, and a hash table of their positions.

The table is probed linearly, and is at most half full. A removed row stays in it until it is next rebuilt.
"""

from __future__ import annotations

from typing import Any

from polyc.frontend.forms import REMOVED
from polyc.frontend.python.containers.primitives import (
    admit,
    empty,
    entries,
    get,
    hash_of,
    mask_of,
    put,
    reindex,
    resize,
    row_count,
    row_in,
    set_hash,
    set_size,
    set_slot,
    truncate,
)

_VACANT = -1


def new_dict(pairs: Any = None, /) -> Any:
    table = empty(dict)
    reindex(table)
    if pairs is not None:
        update(table, pairs)
    return table


def new_set(iterable: Any = None, /) -> Any:
    table = empty(set)
    reindex(table)
    if iterable is not None:
        add_all(table, iterable)
    return table


def prepare(table: Any) -> None:
    """Complete an argument, of which the caller gives only the keys and the values."""
    for row in range(row_count(table)):
        set_hash(table, row, hash_of(get(table, row)[1]))
    reindex(table)


def clear(table: Any) -> None:
    truncate(table, 0)
    set_size(table, 0)
    reindex(table)


def compact(table: Any) -> None:
    if len(table) != row_count(table):
        reindex(table)


def _find(table: Any, key: Any) -> Any:
    """The key's hash, its slot and its row, or else the slot for it and `_VACANT`."""
    code, mask = hash_of(key), mask_of(table)
    slot = code & mask
    row = row_in(table, slot)
    while row != _VACANT:
        if get(table, row)[0] == code and get(table, row)[1] == key:
            break
        slot = (slot + 1) & mask
        row = row_in(table, slot)
    return code, slot, row


def _insert(table: Any, slot: Any, entry: Any) -> None:
    admit(table, entry)
    row = row_count(table)
    resize(table, row + 1)
    put(table, row, entry)
    set_size(table, len(table) + 1)
    set_slot(table, slot, row)
    if 2 * row >= mask_of(table):
        reindex(table)


def _remove(table: Any, row: Any) -> Any:
    value = get(table, row)[2]
    truncate(table, row_count(table))  # It counts as a change of length.
    set_hash(table, row, REMOVED)
    set_size(table, len(table) - 1)
    return value


def require_unchanged(table: Any, count: Any) -> None:
    if len(table) != count or row_count(table) != count:
        raise RuntimeError("a dict or a set changed size during iteration")


def contains(table: Any, key: Any) -> Any:
    return _find(table, key)[2] != _VACANT


def get_item(table: Any, key: Any) -> Any:
    row = _find(table, key)[2]
    if row == _VACANT:
        raise KeyError(key)
    return get(table, row)[2]


def set_item(table: Any, key: Any, value: Any) -> None:
    code, slot, row = _find(table, key)
    if row == _VACANT:
        _insert(table, slot, (code, key, value))
    else:
        put(table, row, (code, get(table, row)[1], value))


def get_or(table: Any, key: Any, default: Any = None, /) -> Any:
    row = _find(table, key)[2]
    return default if row == _VACANT else get(table, row)[2]


def setdefault(table: Any, key: Any, default: Any = None, /) -> Any:
    code, slot, row = _find(table, key)
    if row != _VACANT:
        return get(table, row)[2]
    _insert(table, slot, (code, key, default))
    return default


def pop(table: Any, key: Any, /, *default: Any) -> Any:
    row = _find(table, key)[2]
    if row != _VACANT:
        return _remove(table, row)
    if len(default) == 0:
        raise KeyError(key)
    return default[0]


def popitem(table: Any) -> Any:
    if len(table) == 0:
        raise KeyError("popitem(): dictionary is empty")
    row = row_count(table) - 1
    while get(table, row)[0] == REMOVED:
        row -= 1
    return get(table, row)[1], _remove(table, row)


def update(table: Any, pairs: Any, /) -> None:
    if isinstance(pairs, dict):
        update(table, pairs.items())
    else:
        for key, value in pairs:
            set_item(table, key, value)


def add(table: Any, key: Any, /) -> None:
    code, slot, row = _find(table, key)
    if row == _VACANT:
        _insert(table, slot, (code, key, None))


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
