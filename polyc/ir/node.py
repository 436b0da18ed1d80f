"""The base of IR nodes: immutable records that compare by structure and hash in constant time."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, ClassVar, TypeVar, dataclass_transform


class Node:
    __slots__ = ("_hash", "_names", "_children", "__weakref__")
    _hash: int
    _names: frozenset[str]
    _children: tuple["Node", ...]
    _values: ClassVar[Callable[[Any], Any]]
    field_names: ClassVar[tuple[str, ...]]

    def _key(self) -> Any:
        return type(self)._values(self)

    def __hash__(self) -> int:
        try:
            return self._hash
        except AttributeError:
            object.__setattr__(self, "_hash", hash((type(self), self._key())))
            return self._hash

    def __eq__(self, other: Any) -> bool:
        if self is other or type(self) is not type(other):
            return self is other
        try:
            return self._hash == other._hash and self._key() == other._key()
        except AttributeError:
            return hash(self) == hash(other) and self._key() == other._key()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.field_names)


N = TypeVar("N", bound=Node)


@dataclass_transform(frozen_default=True, eq_default=False)
def node(cls: type[N]) -> type[N]:
    """Declare a kind of node, as one declares a dataclass."""
    record: Any = dataclass(frozen=True, eq=False, slots=True)(cls)
    record.field_names = tuple(field.name for field in fields(record))
    record._values = attrgetter(*record.field_names)
    return record
