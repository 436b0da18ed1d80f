"""The base of IR nodes: immutable records that compare by structure and hash in constant time."""

import os
import threading
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from operator import attrgetter
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform
from weakref import ref


class Node:
    __slots__ = ("_hash", "_names", "_children", "__weakref__")
    _hash: int
    _names: frozenset[str]
    _children: tuple["Node", ...]
    _values: ClassVar[Callable[[Any], Any]]
    field_names: ClassVar[tuple[str, ...]]

    def __hash__(self) -> int:
        try:
            return self._hash
        except AttributeError:
            object.__setattr__(self, "_hash", hash((type(self), type(self)._values(self))))
            return self._hash

    def __eq__(self, other: Any) -> bool:
        if self is other or type(self) is not type(other):
            return self is other
        values = type(self)._values
        return hash(self) == hash(other) and values(self) == values(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.field_names)


class Interned(Node):
    """A node that is hash-consed: equal nodes are one object, so comparing and hashing them runs no Python.

    An object thus stands for a value, and never for one place in a program.
    """

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__
    #: Those of the last fields.
    _defaults: ClassVar[tuple[Any, ...]]

    def __new__(cls, *values: Any, **named: Any) -> Self:
        if named or len(values) != len(cls.field_names):
            values = _all_values(cls, values, named)
        return intern(cls, values, (cls, values))


N = TypeVar("N", bound=Node)

#: Entries outlive their nodes until the table has doubled. A callback for each would be slower, and swallow Ctrl-C.
_table: dict[Any, ref[Any]] = {}
_FEWEST_SWEPT = 1 << 14
_sweep_at = _FEWEST_SWEPT
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def intern(cls: type[N], values: tuple[Any, ...], key: Any) -> N:
    """The one living node with this key. If there is none, it is made from these values of its fields."""
    if (entry := _table.get(key)) and (found := entry()) is not None:
        return found
    with _lock:
        entry = _table.get(key)  # another thread may have been first
        found = entry() if entry else None
        if found is None:
            found = object.__new__(cls)
            for name, value in zip(cls.field_names, values):
                object.__setattr__(found, name, value)
            _table[key] = ref(found)
            if len(_table) > _sweep_at:
                _sweep()
        return found


def _sweep() -> None:
    """Drop the entries of dead nodes. A key keeps its node's children alive, so the newest go first."""
    global _sweep_at
    keys = list(_table)
    while keys:
        key = keys.pop()
        if _table[key]() is None:
            del _table[key]
    _sweep_at = max(2 * len(_table), _FEWEST_SWEPT)


def _all_values(cls: type[Interned], values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    missing = len(cls.field_names) - len(values)
    if not named and 0 < missing <= len(cls._defaults):
        return values + cls._defaults[-missing:]
    rest = cls.field_names[len(values) :]
    known = dict(zip(reversed(rest), reversed(cls._defaults))) | named
    if missing < 0 or known.keys() != set(rest):
        raise TypeError(f"{cls.__name__} takes {', '.join(cls.field_names)}")
    return values + tuple([known[name] for name in rest])


@dataclass_transform(frozen_default=True, eq_default=False)
def node(cls: type[N]) -> type[N]:
    """Declare a kind of node, as one declares a dataclass."""
    record: Any = dataclass(init=not issubclass(cls, Interned), frozen=True, eq=False, slots=True)(cls)
    record.field_names = tuple(field.name for field in fields(record))
    record._defaults = tuple(field.default for field in fields(record) if field.default is not MISSING)
    record._values = attrgetter(*record.field_names)
    return record
