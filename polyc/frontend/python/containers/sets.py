"""Sets, as dicts whose values are None.

CPython goes through a set in the order of its own hash table. That follows from the order of the insertions, so long as
there has been nothing else, and is worked out only for a set that is iterated. Any other change calls `shuffle`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.numpy.table import unsupported
from polyc.frontend.python.containers import tables
from polyc.frontend.python.containers.primitives import (
    empty,
    empty_like,
    entries,
    get,
    is_iterated,
    is_passed,
    need_order,
    note_change,
    reindex,
    shuffle,
)

_MODULUS = (1 << 61) - 1
_PRIME_1, _PRIME_2, _PRIME_5 = map(np.uint64, (11400714785074694791, 14029467366897019727, 2870177450012600261))
_NEIGHBOURS = 10

#: A longer sequence may have far fewer distinct items than its length.
_MOST_RESERVED = 256


def new_set(iterable: Any = None, /) -> Any:
    table = empty(set)
    if isinstance(iterable, (np.ndarray, list)):
        tables.reserve(table, min(len(iterable), _MOST_RESERVED))
    else:
        reindex(table)
    if iterable is not None:
        update(table, iterable)
    return table


def display(keys: Any) -> Any:
    """`{a, b, ...}`. CPython makes one of three or more constants by copying another set."""
    table = new_set(keys)
    if len(keys) > 2:
        shuffle(table)
    return table


def add(table: Any, key: Any, /) -> None:
    if is_passed(table):
        shuffle(table)
        note_change(table, "add")
    code, slot, row = tables.find(table, key)
    if row == tables.VACANT:
        tables.insert(table, slot, (code, key, None))


def update(table: Any, iterable: Any, /) -> None:
    if isinstance(iterable, (set, dict)):
        shuffle(table)
        note_change(table, "merge")
        for _, key, _ in entries(iterable):
            add(table, key)
    else:
        for key in iterable:
            add(table, key)


def discard(table: Any, key: Any, /) -> None:
    tables.pop(table, key, None)


def remove(table: Any, key: Any, /) -> None:
    tables.pop(table, key)


def members(table: Any) -> Any:
    """For a use that does not depend on their order."""
    return [key for _, key, _ in entries(table)]


def union_in_place(table: Any, other: Any) -> Any:
    update(table, other)
    return table


def union(first: Any, second: Any, /) -> Any:
    return union_in_place(new_set(first), second)


def intersection(first: Any, second: Any, /) -> Any:
    result = empty_like(first)
    reindex(result)
    if not isinstance(second, set) or len(second) <= len(first):
        _add_common(result, second, first)
    else:
        _add_common(result, first, second)
    return result


def intersection_in_place(table: Any, other: Any) -> Any:
    common = intersection(table, other)
    tables.clear(table)
    for _, key, _ in entries(common):
        add(table, key)
    return table


def _add_common(result: Any, keys: Any, others: Any) -> None:
    if isinstance(keys, set) and not is_iterated(result):
        shuffle(result)
        keys = members(keys)
    for key in keys:
        if key in others:
            add(result, key)


def difference(first: Any, second: Any, /) -> Any:
    others = second if isinstance(second, set) else new_set(second)
    result = {key for _, key, _ in entries(first) if key not in others}
    shuffle(result)
    return result


def order(table: Any) -> Any:
    """The positions of the rows, in CPython's order. An argument's rows have been read in that order."""
    need_order(table)
    if is_passed(table):
        return np.arange(len(table))
    hashes, slots = np.empty(len(table), np.uint64), np.full(8, tables.VACANT)
    for row in range(len(hashes)):
        hashes[row] = _python_hash(get(table, row)[1])
        _place(slots, hashes[row], row)
        if 5 * (row + 1) >= 3 * (len(slots) - 1):
            size, old = 8, slots
            while size <= (row + 1) * (2 if row >= 50_000 else 4):
                size *= 2
            slots = np.full(size, tables.VACANT)
            for each in old:
                if each != tables.VACANT:
                    _place(slots, hashes[each], each)
    return slots[slots != tables.VACANT].copy()


def _place(slots: Any, code: Any, row: Any) -> None:
    """In the first vacant slot of CPython's probe sequence: a few neighbours, and then a jump."""
    mask = np.uint64(len(slots) - 1)
    start, step = code & mask, np.uint64(0)
    while slots[start + step] != tables.VACANT:
        step += 1
        if step == _NEIGHBOURS or start + (_NEIGHBOURS - 1) > mask:
            code >>= 5
            start, step = (start * 5 + 1 + code) & mask, np.uint64(0)
    slots[start + step] = row


def _python_hash(key: Any) -> Any:
    """The bits of `hash(key)`."""
    if isinstance(key, tuple):
        code = _PRIME_5
        for part in key:
            code += _python_hash(part) * _PRIME_2
            code = (code << 31 | code >> 33) * _PRIME_1
        code += np.uint64(len(key)) ^ _PRIME_5 ^ 3527539
        return np.uint64(1546275796) if ~code == 0 else code
    if not isinstance(key, (int, np.integer)):
        unsupported("the order of a set is known only for integers and tuples of them; use sorted()")
    number = np.int64(int(key) % _MODULUS if key >= 0 else -(-int(key) % _MODULUS))
    return np.uint64(np.int64(-2) if number == -1 else number)
