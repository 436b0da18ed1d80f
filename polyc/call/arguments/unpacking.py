"""Taking record arrays, the values of pandas and xarray, and other objects apart into operands."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Sequence
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.arguments import WEAK_TYPES, element_type
from polyc.frontend.structures import Held, LabelKind, ObjectKind, RecordKind, Unpacked, with_parts

_RECORD_TYPES = (np.ndarray, np.memmap, np.recarray, np.void, np.record)
_LABELLED_TYPES = {("pandas", "Series"), ("pandas", "DataFrame"), ("xarray", "DataArray")}

#: The attributes of these packages' objects are no part of their meaning.
_FOREIGN = {*sys.stdlib_module_names, "numpy", "scipy", "numba", "pandas", "xarray", "torch"} - {"__main__"}
#: Nor are those of these types' subclasses, which hold their contents elsewhere.
_VALUE_TYPES = (np.ndarray, list, dict, set, str, int, float, Enum)

AsOperand = Callable[[Any, str], Any]


def is_record(value: Any) -> bool:
    return type(value) in _RECORD_TYPES and value.dtype.names is not None


def is_labelled(value: Any) -> bool:
    return (_package(value), type(value).__name__) in _LABELLED_TYPES


def is_instance(value: Any) -> bool:
    """Is it an object of the user's own, with ordinary attributes? One that is called is a function, unless jitted."""
    kind = type(value)
    if _package(value) in _FOREIGN or isinstance(value, _VALUE_TYPES):
        return kind is SimpleNamespace
    is_function = callable(value) and not hasattr(kind.__call__, "py_func")
    return kind.__getattribute__ is object.__getattribute__ and not is_function


def unpacked_record(value: Any, name: str, as_operand: AsOperand) -> Unpacked:
    array = np.asarray(value)
    if isinstance(value, np.void) and array.base is None:  # it is a copy, so a write would be lost
        array.flags.writeable = False
    fields = [_part(array[field], name, as_operand) for field in array.dtype.names or ()]
    if all(isinstance(field, Held) for field in fields):
        raise UnsupportedError(f"{name} has dtype {array.dtype}, with no field that polyc supports")
    kind = RecordKind(np.ndarray if isinstance(value, np.memmap) else type(value), array.dtype, array.ndim)
    return Unpacked.of(value, kind, (None if isinstance(field, Held) else field for field in fields))


def unpacked_labelled(value: Any, name: str) -> Unpacked:
    if _package(value) == "xarray":
        array = np.asarray(value).view()
        array.flags.writeable &= isinstance(value.data, np.ndarray)
        return Unpacked.of(value, LabelKind(type(value), not value.coords, value.dims), [array])
    index = value.index
    is_positional = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    names, dtypes = (tuple(value.columns), list(value.dtypes)) if value.ndim == 2 else ((), [value.dtype])
    if len(set(dtypes)) > 1:
        columns = (np.asarray(x) if _is_numeric(x.dtype) else None for _, x in value.items())
        return Unpacked.of(value, LabelKind(type(value), is_positional, names, is_mixed=True), columns)
    if not all(map(_is_numeric, dtypes)):
        raise UnsupportedError(
            f"{name} has dtype {dtypes[0]}, which polyc does not support; pass {name}.to_numpy(float)"
        )
    return Unpacked.of(value, LabelKind(type(value), is_positional, names), [np.asarray(value)])


def unpacked_instance(value: Any, name: str, as_operand: AsOperand) -> Unpacked:
    state: Any = object.__getstate__(value) or {}
    attributes = (state[0] or {}) | state[1] if isinstance(state, tuple) else state  # the second has the slots
    parts = (_part(item, f"{name}.{key}", as_operand) for key, item in attributes.items())
    return Unpacked.of(value, ObjectKind(type(value), tuple(attributes)), parts)


def sources_of(operands: Sequence[Any]) -> tuple[Any, ...]:
    """What to pass to Python in their place."""

    def source(operand: Any) -> Any:
        if isinstance(operand, Unpacked | Held):
            return operand.source if isinstance(operand, Unpacked) else operand.value
        return with_parts(operand, map(source, operand)) if isinstance(operand, tuple) else operand

    return tuple(map(source, operands))


def with_unpacked(originals: Sequence[Any], operands: Sequence[Any]) -> tuple[Any, ...]:
    """The values as they were passed, but with the parts of those that have been taken apart."""
    return tuple(
        operand
        if isinstance(operand, Unpacked)
        else with_unpacked(original, operand)
        if isinstance(operand, tuple)
        else original
        for original, operand in zip(originals, operands)
    )


def with_new_sources(operand: Any, as_operand: AsOperand) -> Any:
    """An operand whose arrays are copies, with a copy of each object that they were parts of."""
    if not isinstance(operand, tuple):
        return operand
    if isinstance(operand, Unpacked) and not isinstance(operand.kind, ObjectKind):
        source = operand.source
        return as_operand(np.asarray(source).copy()[()] if isinstance(source, np.void) else source.copy(), "")
    copied = with_parts(operand, (with_new_sources(part, as_operand) for part in operand))
    if isinstance(copied, Unpacked):
        copied.source = copy.copy(copied.source)
        for name, part in zip(copied.kind.names, sources_of(copied)):
            object.__setattr__(copied.source, name, part)
    return copied


def _part(value: Any, name: str, as_operand: AsOperand) -> Any:
    """The operand for a field or an attribute. One that cannot be an operand is an error only if it is read."""
    if isinstance(value, tuple):
        return with_parts(value, (_part(item, name, as_operand) for item in value))
    is_array = isinstance(value, np.ndarray | np.generic) and (_is_numeric(value.dtype) or is_record(value))
    try:
        return as_operand(value, name) if is_array or type(value) in WEAK_TYPES or is_labelled(value) else Held(value)
    except (UnsupportedError, OverflowError):
        return Held(value)


def _is_numeric(dtype: Any) -> bool:
    try:
        return isinstance(dtype, np.dtype) and bool(element_type(dtype, ""))
    except UnsupportedError:
        return False


def _package(value: Any) -> str:
    return (type(value).__module__ or "").partition(".")[0]
