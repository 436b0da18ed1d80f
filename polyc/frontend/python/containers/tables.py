"""Dicts and sets: rows of (hash, key, value) in order of insertion, and a hash table of their positions.

The table is probed linearly, and is at most half full. A removed row stays in it until it is next rebuilt.
"""

from __future__ import annotations

from typing import Any

from polyc.frontend.forms import REMOVED
from polyc.frontend.python.containers.lists import matches
from polyc.frontend.python.containers.primitives import (
    admit,
    empty,
    get,
    hash_of,
    holds_tables,
    mask_of,
    note_change,
    put,
    reindex,
    resize,
    row_count,
    row_in,
    set_hash,
    set_size,
    set_slot,
    shuffle,
    truncate,
)

VACANT = -1


def new_dict(pairs: Any = None, /) -> Any:
    table = empty(dict)
    reindex(table)
    if pairs is not None:
        update(table, pairs)
    return table


def reserve(table: Any, count: Any) -> None:
    """Give a new table the rows and the slots for so many entries, which then go in with no rebuilding."""
    resize(table, count)
    truncate(table, 0)
    set_size(table, count)  # The slots are sized by this.
    reindex(table)
    truncate(table, 0)
    set_size(table, 0)


def prepare(argument: Any) -> None:
    """Complete the dicts and sets in an argument, of which the caller gives only the keys and the values."""
    if not holds_tables(argument):
        return
    if isinstance(argument, (list, tuple)):
        for item in argument:
            prepare(item)
        return
    for row in range(row_count(argument)):
        _, key, value = get(argument, row)
        set_hash(argument, row, hash_of(key))
        prepare(value)
    reindex(argument)


def clear(table: Any) -> None:
    note_change(table, "remove")
    truncate(table, 0)
    set_size(table, 0)
    reindex(table)


def compact(table: Any) -> None:
    if len(table) != row_count(table):
        reindex(table)


def find(table: Any, key: Any) -> Any:
    """The key's hash, its slot and its row, or else the slot for it and `VACANT`."""
    code, mask = hash_of(key), mask_of(table)
    slot = code & mask
    row = row_in(table, slot)
    while row != VACANT:
        if get(table, row)[0] == code and matches(get(table, row)[1], key):
            break
        slot = (slot + 1) & mask
        row = row_in(table, slot)
    return code, slot, row


def insert(table: Any, slot: Any, entry: Any) -> None:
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
    shuffle(table)
    note_change(table, "remove")
    truncate(table, row_count(table))  # It counts as a change of length.
    set_hash(table, row, REMOVED)
    set_size(table, len(table) - 1)
    return value


def require_unchanged(table: Any, count: Any) -> None:
    if len(table) != count or row_count(table) != count:
        raise RuntimeError("a dict or a set changed size during iteration")


def contains(table: Any, key: Any) -> Any:
    return find(table, key)[2] != VACANT


def get_item(table: Any, key: Any) -> Any:
    row = find(table, key)[2]
    if row == VACANT:
        raise KeyError(key)
    return get(table, row)[2]


def set_item(table: Any, key: Any, value: Any) -> None:
    code, slot, row = find(table, key)
    if row == VACANT:
        insert(table, slot, (code, key, value))
    else:
        put(table, row, (code, get(table, row)[1], value))


def get_or(table: Any, key: Any, default: Any = None, /) -> Any:
    row = find(table, key)[2]
    return default if row == VACANT else get(table, row)[2]


def setdefault(table: Any, key: Any, default: Any = None, /) -> Any:
    code, slot, row = find(table, key)
    if row != VACANT:
        return get(table, row)[2]
    insert(table, slot, (code, key, default))
    return default


def pop(table: Any, key: Any, /, *default: Any) -> Any:
    row = find(table, key)[2]
    if row != VACANT:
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
