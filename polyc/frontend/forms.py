"""How a value is stored as a fixed row of numbers, its columns. Compiled code and its caller both follow this.

A list is a header block, which names a block of such rows. A dict is a list of (hash, key, value), and a set is
a dict whose values are None.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

from polyc.ir import INDEX, Buffer, DType, Expr
from polyc.ir.heap import HeapBuffer, heap_buffer

#: The int64 words of a heap's state: see heap.ll in the runtime.
HEAP_WORDS = 5


class Header(IntEnum):
    """The words of a container's header. A list uses the first three.

    `SLOTS` is a hash table of `MASK` + 1 positions of rows. `SIZE` counts the rows whose hash is not `REMOVED`.
    """

    LENGTH = 0
    CAPACITY = 1
    ROWS = 2
    SLOTS = 3
    MASK = 4
    SIZE = 5


REMOVED = -1


class Mismatch(Exception):
    """No one form holds the values of these two."""

    def __init__(self, first: Form, second: Form) -> None:
        super().__init__(f"{first} and {second if str(second) != str(first) else 'a different one'}")


class Form(Protocol):
    @property
    def columns(self) -> tuple[DType, ...]: ...

    def joined(self, other: Any) -> Form:
        """The least form that holds the values of both, which are of one class."""


def join(first: Form | None, second: Form | None) -> Form | None:
    """None is the form of no value at all."""
    return first or second if first is None or second is None else _join(first, second)


def fits(form: Form, wider: Form) -> bool:
    """Does the wider form hold every value of this one?"""
    try:
        return join(wider, form) == wider
    except Mismatch:
        return False


def _join(first: Form, second: Form) -> Form:
    if type(first) is not type(second):
        raise Mismatch(first, second)
    return first.joined(second)


class ScalarType(NamedTuple):
    dtype: DType
    weak: bool

    @property
    def python(self) -> type:
        return type(self.dtype.normalize(0)) if self.weak else self.dtype.numpy.type


@dataclass(frozen=True)
class NumberForm:
    """A column for each dtype. If there are several `types`, the position of the true one comes first."""

    types: tuple[ScalarType, ...]

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(dict.fromkeys(each.dtype for each in self.types))

    @property
    def columns(self) -> tuple[DType, ...]:
        return (INDEX,) * (len(self.types) > 1) + self.dtypes

    def joined(self, other: NumberForm) -> Form:
        return NumberForm(tuple(sorted({*self.types, *other.types}, key=str)))

    def __str__(self) -> str:
        return " or ".join(each.python.__name__ for each in self.types)


@dataclass(frozen=True)
class ComplexForm:
    """Of scalars of one type, or of arrays."""

    real: Form
    imag: Form

    @property
    def columns(self) -> tuple[DType, ...]:
        return self.real.columns + self.imag.columns

    def joined(self, other: ComplexForm) -> Form:
        if isinstance(self.real, NumberForm) and self != other:
            raise Mismatch(self, other)
        return ComplexForm(_join(self.real, other.real), _join(self.imag, other.imag))

    def __str__(self) -> str:
        return f"complex {self.real}"


@dataclass(frozen=True)
class TupleForm:
    items: tuple[Form, ...]
    type: Any = tuple

    @property
    def columns(self) -> tuple[DType, ...]:
        return tuple(column for item in self.items for column in item.columns)

    def joined(self, other: TupleForm) -> Form:
        if len(self.items) != len(other.items) or self.type is not other.type:
            raise Mismatch(self, other)
        return replace(self, items=tuple(map(_join, self.items, other.items)))

    def __str__(self) -> str:
        return f"{self.type.__name__}[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True)
class ConstantForm:
    """Of None, or of one string."""

    value: str | None
    columns: tuple[DType, ...] = ()

    def joined(self, other: ConstantForm) -> Form:
        if self != other:
            raise Mismatch(self, other)
        return self

    def __str__(self) -> str:
        return repr(self.value)


#: Each is the same for all the arrays of a form, or else None, and has a column.
Terms = tuple[Expr | None, ...]


class Home(NamedTuple):
    """A buffer that a view may lie in. For each subscript, `terms` has its start and then its step along each axis."""

    buffer: Buffer
    terms: Terms


@dataclass(frozen=True)
class ArrayForm:
    """Its columns: the position of the true home if there are several, the open extents, and the open terms."""

    dtype: DType
    shape: Terms
    homes: tuple[Home, ...]
    c_order: bool = True
    writable: bool = True

    @property
    def columns(self) -> tuple[DType, ...]:
        terms = (*self.shape, *(term for home in self.homes for term in home.terms))
        return (INDEX,) * ((len(self.homes) > 1) + terms.count(None))

    def joined(self, other: ArrayForm) -> Form:
        if (self.dtype, len(self.shape), self.writable) != (other.dtype, len(other.shape), other.writable):
            raise Mismatch(self, other)
        homes = dict(self.homes)
        for buffer, terms in other.homes:
            homes[buffer] = _common(terms, homes.get(buffer, terms))
        shape, c_order = _common(self.shape, other.shape), self.c_order and other.c_order
        return replace(self, shape=shape, homes=tuple(map(Home._make, homes.items())), c_order=c_order)

    def __str__(self) -> str:
        return f"{len(self.shape)}-d {self.dtype} array"


@dataclass(frozen=True)
class ContainerForm:
    """The handle of a list, a dict or a set, whose rows have the form `item`. With None, it is empty.

    In a translation, those with one `kind` lie in the same buffers, and `is_changed` says that the code may change one.
    """

    type: type
    item: Form | None
    kind: int = 0
    is_changed: bool = False
    columns: tuple[DType, ...] = (INDEX,)

    def joined(self, other: ContainerForm) -> Form:
        if self.type is not other.type:
            raise Mismatch(self, other)
        return replace(self, item=join(self.item, other.item))

    def __str__(self) -> str:
        return container_name(self.type, self.item)


def container_name(kind: type, item: Form | None) -> str:
    if item is None:
        return f"empty {kind.__name__}"
    shown = item.items[1 : 3 if kind is dict else 2] if isinstance(item, TupleForm) and kind is not list else (item,)
    return f"{kind.__name__}[{', '.join(map(str, shown))}]"


def row_layout(form: Form) -> tuple[DType, int]:
    """The type and the number of the cells in a row. Columns of different types each take the low bits of an int64."""
    columns = form.columns
    return columns[0] if len(set(columns)) == 1 else INDEX, max(len(columns), 1)


def holds_handles(form: Form) -> bool:
    if isinstance(form, TupleForm):
        return any(map(holds_handles, form.items))
    return (
        holds_handles(form.real) if isinstance(form, ComplexForm) else not isinstance(form, NumberForm | ConstantForm)
    )


def passed_arrays(dtype: DType) -> HeapBuffer:
    """The memory of the arrays in the caller's containers. They may overlap, so they are addressed from 0."""
    return heap_buffer(f"passed.{dtype}", dtype, 1)


def _common(first: Terms, second: Terms) -> Terms:
    return tuple(a if a == b else None for a, b in zip(first, second))
