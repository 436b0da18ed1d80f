"""Values that are passed as a tuple of their arrays and numbers, with a *kind* that says what they were.

The kind of a named tuple is its class. A kind that a function can return makes the value again when it is called.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

#: A named tuple that defines one of these for itself is no longer plain data.
_TUPLE_METHODS = "init getattribute getitem iter len contains eq ne lt le gt ge add mul".split()


class Unpacked(tuple):
    """The parts of `source`."""

    source: Any
    kind: Any

    @staticmethod
    def of(source: Any, kind: Any, parts: Any) -> Unpacked:
        unpacked = Unpacked(parts)
        unpacked.source, unpacked.kind = source, kind
        return unpacked


@dataclass(frozen=True, eq=False)
class Held:
    """A part that is no operand. Code that reads it treats it as it would a global."""

    value: Any


@dataclass(frozen=True)
class ObjectKind:
    """An instance of a Python class. Its parts are the attributes with these names."""

    type: type
    names: tuple[str, ...]


@dataclass(frozen=True)
class RecordKind:
    """An array with a structured dtype, or one record. Its parts are views of the fields."""

    type: Any
    dtype: np.dtype
    rank: int

    def __call__(self, *fields: Any) -> Any:
        records = np.zeros(fields[0].shape[: self.rank], self.dtype)
        for name, field in zip(self.dtype.names or (), fields):
            records[name] = field
        records = records.view(np.recarray) if self.type in (np.recarray, np.record) else records
        return records if issubclass(self.type, np.ndarray) else records[()]


@dataclass(frozen=True)
class LabelKind:
    """A Series, a DataFrame or a DataArray. Its one part is its values, but a frame of several dtypes has its columns.

    It `is_positional` if its index is 0, 1, 2, ..., or it has no coordinates. `names` are its columns or dimensions.
    """

    type: Any
    is_positional: bool
    names: tuple[Any, ...] = ()
    is_mixed: bool = False


@dataclass(frozen=True)
class Relabelling:
    """Gives values the labels that their sources share. A source with a column stands for that column."""

    columns: tuple[Any, ...]

    def __call__(self, values: np.ndarray, *sources: Any) -> Any:
        first, *others = (each if column is None else each[column] for each, column in zip(sources, self.columns))
        if type(first).__name__ == "DataFrame":
            return type(first)(values, first.index, first.columns, copy=False)
        result = first.copy(data=values) if type(first).__name__ == "DataArray" else type(first)(values, first.index)
        result.name = first.name if all(other.name == first.name for other in others) else None
        return result


def is_named_tuple(kind: Any) -> bool:
    if not isinstance(kind, type) or not issubclass(kind, tuple) or not hasattr(kind, "_fields"):
        return False
    is_generated = (getattr(kind.__new__, "__module__", None) or "").startswith("namedtuple_")
    return is_generated and all(getattr(kind, f"__{x}__") is getattr(tuple, f"__{x}__") for x in _TUPLE_METHODS)


def kind_of(value: tuple[Any, ...]) -> Any:
    """None for a plain tuple."""
    if type(value) is tuple:
        return None
    return value.kind if isinstance(value, Unpacked) else type(value) if is_named_tuple(type(value)) else None


def part_name(kind: Any, position: int) -> str:
    """A word for one part, if there can be several. Those of a tuple are numbered, even if it is a named one."""
    if isinstance(kind, LabelKind) and not kind.is_mixed:
        return ""
    names = kind.dtype.names if isinstance(kind, RecordKind) else kind.names if isinstance(kind, ObjectKind) else None
    return names[position] if names and names[position].isidentifier() else str(position)


def with_parts(value: tuple[Any, ...], parts: Any) -> tuple[Any, ...]:
    if isinstance(value, Unpacked):
        return Unpacked.of(value.source, value.kind, parts)
    return kind(*parts) if (kind := kind_of(value)) else tuple(parts)
