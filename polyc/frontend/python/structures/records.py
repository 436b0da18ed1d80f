"""Arrays with a structured dtype. Each field is an array of its own, and a record is a view of one element of each.

p[i]["x"] += p[i].v      ->      p_x[i] += p_v[i]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from polyc.frontend.python.arrays.indexing import get_item, set_item
from polyc.frontend.python.scalars.conversions import held
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Array,
    List,
    Number,
    Series,
    Shape,
    describe,
    integer,
    leaves,
    literal,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.structures import RecordKind
from polyc.graph import shapes
from polyc.ir import Status, build

_CREATORS = {np.zeros: np.zeros, np.ones: np.ones, np.empty: np.empty, np.recarray: np.empty}
_LIKE = {np.zeros_like: np.zeros, np.ones_like: np.ones, np.empty_like: np.empty}


@dataclass(frozen=True, kw_only=True)
class Records(Structure):
    """`items` has an array or `Records` for each field, or None if its dtype is not supported."""

    kind: RecordKind

    @staticmethod
    def of(kind: RecordKind, fields: Sequence[Any]) -> Records:
        return Records(type=kind.type, items=tuple(fields), kind=kind)

    @property
    def names(self) -> tuple[str, ...]:
        return self.kind.dtype.names or ()

    @property
    def shape(self) -> Shape:
        return next(field for field in self.items if field is not None).shape[: self.kind.rank]

    @property
    def is_scalar(self) -> bool:
        return issubclass(self.type, np.void)

    def attribute(self, ws: Workspace, name: str) -> Any:
        """As in Numba, a field is an attribute of any record."""
        if name in self.names and not (self.type in (np.recarray, np.record) and hasattr(self.type, name)):
            if self.is_scalar or not hasattr(self.type, name):
                return self.item(ws, name)
        match name:
            case "shape":
                return tuple(map(integer, self.shape))
            case "ndim":
                return integer(self.kind.rank)
            case "size":
                return integer(shapes.volume(self.shape))
            case "dtype":
                return self.kind.dtype
            case "copy":
                return MethodType(np.copy, self)
        return super().attribute(ws, name)

    def set_attribute(self, ws: Workspace, name: str, value: Any) -> None:
        if name not in self.names or name in ("shape", "dtype"):
            super().set_attribute(ws, name, value)
        self.set_item(ws, name, value)

    def item(self, ws: Workspace, key: Any) -> Any:
        if self._is_field(key):
            field = self._field(ws, key)
            return self._subscripted(ws, field, ()) if self.is_scalar and not field.shape else field
        key = _plain_key(key)
        fields = [field and self._subscripted(ws, field, key, as_view=True) for field in self.items]
        own, new = next(pair for pair in zip(self.items, fields) if pair[0] is not None)
        rank = self.kind.rank + len(new.shape) - len(own.shape)
        types = (np.recarray, np.record) if self.type in (np.recarray, np.record) else (np.ndarray, np.void)
        is_scalar = rank == 0 and not any(part is Ellipsis for part in key)
        return Records.of(RecordKind(types[is_scalar], self.kind.dtype, rank), fields)

    def set_item(self, ws: Workspace, key: Any, value: Any) -> None:
        if self._is_field(key):
            return _store(ws, self._field(ws, key), (Ellipsis,), value)
        if isinstance(value, List):
            refuse("cannot store a list in records; use a tuple for one record")
        sources = value.fields() if isinstance(value, Records) else value if isinstance(value, tuple) else None
        if sources is not None and len(sources) != len(self.items):
            ws.fail(Status.VALUE, f"cannot assign {len(sources)} values to a record of {len(self.items)} fields")
        key = held(ws, _plain_key(key))
        for field, source in zip(self.fields(), held(ws, sources or (value,) * len(self.items))):
            _store(ws, field, self._extended(field, key), source)

    def length(self, ws: Workspace) -> Any:
        return (
            integer(len(self.items)) if self.is_scalar else integer(self.shape[0]) if self.shape else super().length(ws)
        )

    def iterated(self, ws: Workspace) -> Any:
        if self.is_scalar:
            return tuple(self.item(ws, name) for name in self.names)
        ws.shared.update(x for part in leaves((), self).values() if isinstance(part, Array) for x in part.buffers)
        return Series(build.ZERO, self.length(ws).expr, 1, lambda counter: self.item(ws, integer(counter)))

    def passed_to(self, ws: Workspace, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if len(args) == 1 and not keywords:
            if function is np.copy:
                return self.with_items(ws.call(np.copy, field) for field in self.fields())
            if function in _LIKE:
                return _new(ws, _LIKE[function], self.attribute(ws, "shape"), self.kind.dtype, self.type)
        return NotImplemented

    def returned(self) -> tuple[Any, Sequence[Any]]:
        return self.kind, self.fields()

    def fields(self) -> tuple[Any, ...]:
        """For code that needs them all."""
        if unsupported := [name for name, field in zip(self.names, self.items) if field is None]:
            self._refuse_field(unsupported[0])
        return self.items

    def _refuse_field(self, name: str) -> NoReturn:
        refuse(f"the field '{name}' has dtype {self.kind.dtype[name]}; use only the other fields")

    def _is_field(self, key: Any) -> bool:
        return isinstance(key, str) or self.is_scalar and isinstance(key, Number)

    def _field(self, ws: Workspace, key: Any) -> Any:
        name = key if isinstance(key, str) else ws.static(key, "the position of a field")
        if not isinstance(name, str) and not -len(self.items) <= name < len(self.items):
            ws.fail(Status.INDEX, f"there is no field number {name}")
        name = name if isinstance(name, str) else self.names[name]
        if name not in self.names:
            ws.fail(Status.VALUE, f"no field of name {name}")
        return self.items[self.names.index(name)] or self._refuse_field(name)

    def _extended(self, field: Any, key: tuple[Any, ...]) -> tuple[Any, ...]:
        """The key for a field, which leaves the axes of a subarray whole."""
        rest = () if any(part is Ellipsis for part in key) else (Ellipsis,)
        return (*key, *rest, *[slice(None)] * (len(field.shape) - self.kind.rank))

    def _subscripted(self, ws: Workspace, field: Any, key: tuple[Any, ...], as_view: bool = False) -> Any:
        key = self._extended(field, key) if as_view else key
        return field.item(ws, key) if isinstance(field, Records) else get_item(ws, field, key)


def new_records(ws: Workspace, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Records | None:
    """The result, if this call makes an array with a structured dtype."""
    given = dict(zip(("shape", "dtype"), args)) | keywords
    if not any(function is known for known in _CREATORS) or given.keys() != {"shape", "dtype"} or len(args) > 2:
        return None
    dtype = given["dtype"]
    if isinstance(dtype, List):
        try:
            dtype = np.dtype(list(ws.static(dtype, "a dtype")))
        except (TypeError, ValueError):
            refuse(f"{describe(dtype)} is no dtype")
    if not isinstance(dtype, np.dtype) or not dtype.names:
        return None
    shape = given["shape"] if isinstance(given["shape"], tuple) else (given["shape"],)
    return _new(ws, _CREATORS[function], held(ws, shape), dtype, np.recarray if function is np.recarray else np.ndarray)


def _new(ws: Workspace, create: Any, shape: tuple[Any, ...], dtype: np.dtype, kind: type) -> Records:
    shape = tuple(integer(ws.size(extent, "an extent")) for extent in shape)
    types = (dtype[name] for name in dtype.names or ())
    fields = [ws.call(create, (*shape, *map(literal, own.shape)), own.base) for own in types]
    return Records.of(RecordKind(kind, dtype, len(shape)), fields)


def _store(ws: Workspace, field: Any, key: tuple[Any, ...], value: Any) -> None:
    if isinstance(field, Records):
        field.set_item(ws, key, value)
    else:
        set_item(ws, field, key, value)


def _plain_key(key: Any) -> tuple[Any, ...]:
    if isinstance(key, List) and any(isinstance(part, str) for part in key):
        refuse("a list of fields cannot be a subscript; take them one at a time")
    return tuple(key) if isinstance(key, tuple) and not isinstance(key, List) else (key,)
