"""The arrays of pandas and xarray, in the operations that mean the same as on their values.

Whatever would look up a label, align two sets of labels or skip NaN is refused.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from polyc.frontend.interface import Path
from polyc.frontend.numba import user_ufunc
from polyc.frontend.numpy import name_of
from polyc.frontend.python.arrays.indexing import get_item, set_item
from polyc.frontend.python.operators import UFUNCS, operate
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    NUMERIC,
    Number,
    Series,
    dtype_of,
    integer,
    is_scalar,
    is_weak,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.structures import LabelKind, Relabelling
from polyc.ir import build

#: These see only the array protocol, and return plain arrays and numbers.
_ON_VALUES = (
    *(np.asarray, np.array, np.ascontiguousarray, np.empty_like, np.zeros_like, np.ones_like, np.full_like),
    *(np.shape, np.ndim, np.size, np.dot, np.outer, np.where, np.interp, np.convolve, np.count_nonzero),
)

#: pandas has rules of its own for these on integers, and for the rest of arithmetic on booleans.
_DIVISIONS = (np.floor_divide, np.remainder, np.divmod)
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
_OPERATORS = {ufunc: op for op, (ufunc, _) in UFUNCS.items()}


@dataclass(frozen=True, kw_only=True)
class Labelled(Structure):
    """Values with equal `labels` are aligned, if their shapes are the same.

    `sources` are the arguments, or their columns, whose labels these are. A slice has none.
    """

    kind: LabelKind
    labels: Hashable
    sources: tuple[tuple[Structure, Any], ...] = ()

    @staticmethod
    def of(kind: LabelKind, items: tuple[Any, ...], path: Path) -> Labelled:
        labels = (kind.type.__name__, kind.names, None if kind.is_positional else path)
        bare = Structure(type=kind.type, path=path)
        return Labelled(type=kind.type, items=items, path=path, kind=kind, labels=labels, sources=((bare, None),))

    @property
    def is_pandas(self) -> bool:
        return self.type.__name__ != "DataArray"

    @property
    def is_frame(self) -> bool:
        return self.type.__name__ == "DataFrame"

    def values(self) -> Any:
        if self.kind.is_mixed:
            refuse("the columns of this DataFrame differ in dtype; take them one at a time, or pass .to_numpy(float)")
        return self.items[0]

    def attribute(self, ws: Workspace, name: str) -> Any:
        if name == "values" or name == "data" and not self.is_pandas:
            return self.values()
        if name == "to_numpy":
            return MethodType(np.asarray, self)
        if name in ("iloc", "iat") and self.is_pandas:
            return _ByPosition(type=self.type, items=(self.values(),))
        if name == "shape" and self.kind.is_mixed:
            return self.length(ws), integer(len(self.items))
        if name in ("shape", "ndim", "size"):
            return ws.call(getattr(np, name), self.values())
        if name == "dtype" and not self.is_frame:
            return dtype_of(self.values())
        if self.is_frame and name in self.kind.names and not hasattr(self.type, name):
            return self.item(ws, name)
        self._refuse(f".{name}", "may use labels or skip NaN")

    def item(self, ws: Workspace, key: Any) -> Any:
        if self.is_frame:
            return self._column(ws, key)
        if not self.is_pandas:
            return self._view(ws, key)
        if not self.kind.is_positional or not isinstance(key, Number) or not key.dtype.is_integer:
            self._refuse("this subscript", "goes by labels", ".iloc or .values")
        return ws.call(_at_label, self.values(), key)

    def set_item(self, ws: Workspace, key: Any, value: Any) -> None:
        if self.is_pandas:
            refuse(f"a {self.type.__name__} cannot be changed; return an array, and assign it in the caller")
        if isinstance(value, Labelled):
            self._refuse("assigning labelled values to a part", "aligns them")
        set_item(ws, self.values(), self._basic(key), value)

    def length(self, ws: Workspace) -> Any:
        return ws.call(len, next((item for item in self.items if item is not None), None))

    def iterated(self, ws: Workspace) -> Any:
        if self.is_frame:
            self._refuse("a loop over it", "takes the names of its columns")

        def item(counter: Any) -> Any:
            if self.is_pandas:
                return _python_number(ws, get_item(ws, self.values(), integer(counter)))
            return self._view(ws, integer(counter))

        return Series(build.ZERO, self.length(ws).expr, 1, item)

    def stored(self) -> Any:
        return self.values()

    def operated(self, ws: Workspace, op: Any, operands: Sequence[Any]) -> Any:
        ufunc, kinds = UFUNCS[op][0], {dtype_of(_plain(x)).kind for x in operands if isinstance(_plain(x), NUMERIC)}
        is_special = ufunc in _DIVISIONS or (kinds != {"b"} if ufunc in _LOGICAL else kinds == {"b"})
        if op is ast.MatMult or self.is_pandas and is_special:
            self._refuse("this operator", "has rules of its own")
        if self.is_pandas:  # It turns a NumPy scalar into a Python number.
            operands = [_python_number(ws, x) if is_scalar(x) else x for x in operands]
        return self._elementwise(ws, lambda *values: operate(ws, op, *values), operands)

    def passed_to(self, ws: Workspace, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if any(function is known for known in _ON_VALUES):
            return ws.call(function, *map(_plain, args), **{name: _plain(x) for name, x in keywords.items()})
        if function is abs:
            function = np.absolute
        ufunc = function if isinstance(function, np.ufunc) else user_ufunc(function)
        if ufunc is None:
            return NotImplemented if function.__module__ == "builtins" else self._refuse_call(function)
        if keywords or len(args) != getattr(ufunc, "nin", getattr(ufunc, "inputs", 0)) or getattr(ufunc, "core", None):
            self._refuse_call(function)
        if isinstance(ufunc, np.ufunc) and ufunc in _OPERATORS:
            return self.operated(ws, _OPERATORS[ufunc], args)
        return self._elementwise(ws, lambda *values: ws.call(function, *values), args)

    def returned(self) -> tuple[Any, Sequence[Any]]:
        if not self.sources:
            refuse(f"cannot return a part of a {self.type.__name__}; return its .values")
        sources, columns = zip(*self.sources)
        return Relabelling(columns), (self.values(), *sources)

    def _elementwise(self, ws: Workspace, action: Any, operands: Sequence[Any]) -> Labelled:
        labelled = [operand for operand in operands if isinstance(operand, Labelled)]
        if any(other.labels != self.labels for other in labelled):
            self._refuse("this operation", "aligns two sets of labels")
        result, shape = action(*map(_plain, operands)), self.values().shape
        for other in (result, *(each.values() for each in labelled)):
            ws.require(build.eq(len(other.shape), len(shape)), "the operands have different axes")
            for pair in zip(other.shape, shape):
                ws.same(*pair, "labelled operands differ in length; use their .values")
        sources = tuple(source for other in labelled for source in other.sources)
        return replace(self, items=(result,), path=None, sources=sources if all(x.sources for x in labelled) else ())

    def _column(self, ws: Workspace, key: Any) -> Labelled:
        name = ws.static(key, "the name of a column") if isinstance(key, str | Number) else None
        if name is None or self.kind.names.count(name) != 1:
            self._refuse("this subscript", "is not the name of one column")
        position = self.kind.names.index(name)
        values = (
            self.items[position]
            if self.kind.is_mixed
            else get_item(ws, self.values(), (slice(None), integer(position)))
        )
        if values is None:
            refuse(f"the column {name!r} does not hold plain numbers; convert it with .astype(float) in the caller")
        kind = LabelKind(self.type._constructor_sliced, self.kind.is_positional)
        labels = ("Series", (), self.labels[-1])  # type: ignore[index]
        sources = tuple((source, name) for source, _ in self.sources)
        return Labelled(type=kind.type, items=(values,), kind=kind, labels=labels, sources=sources)

    def _view(self, ws: Workspace, key: Any) -> Any:
        """Of a DataArray. One element comes as a plain array with no axes."""
        key = self._basic(key)
        view = get_item(ws, self.values(), (*key, Ellipsis))
        kept = [not isinstance(part, Number) for part in key] + [True] * (len(self.kind.names) - len(key))
        kind = replace(self.kind, names=tuple(name for name, is_kept in zip(self.kind.names, kept) if is_kept))
        labels = ("DataArray", kind.names, None if kind.is_positional else object())
        return Labelled(type=self.type, items=(view,), kind=kind, labels=labels) if view.shape else view

    def _basic(self, key: Any) -> tuple[Any, ...]:
        key = key if type(key) is tuple else (key,)
        if not all(isinstance(part, Number | slice) for part in key):
            self._refuse("this subscript", "follows other rules than NumPy's")
        return key

    def _refuse_call(self, function: Any) -> NoReturn:
        self._refuse(name_of(function), "may use labels or skip NaN")

    def _refuse(self, subject: str, reason: str, advice: str = ".values") -> NoReturn:
        refuse(f"on a {self.type.__name__}, {subject} {reason}; use {advice}")


@dataclass(frozen=True, kw_only=True)
class _ByPosition(Structure):
    """`.iloc` and `.iat`."""

    def item(self, ws: Workspace, key: Any) -> Any:
        item = get_item(ws, self.items[0], key)
        return item if is_scalar(item) else refuse(f"this part of a {self.type.__name__} keeps its labels; use .values")


def _at_label(values: Any, label: Any) -> Any:
    if label < 0 or label >= len(values):
        raise KeyError(label)
    return values[label]


def _plain(value: Any) -> Any:
    return value.values() if isinstance(value, Labelled) else value


def _python_number(ws: Workspace, scalar: Any) -> Any:
    return (
        scalar
        if is_weak(scalar)
        else ws.call({"b": bool, "f": float, "c": complex}.get(dtype_of(scalar).kind, int), scalar)
    )
