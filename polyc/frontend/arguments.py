"""Describing the values of a call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import EllipsisType, ModuleType, NoneType
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.interface import (
    Argument,
    ArrayArgument,
    ConstantArgument,
    Layout,
    Path,
    ScalarArgument,
    TupleArgument,
)
from polyc.ir import BOOL, INDEX, DType

WEAK_TYPES = {bool: BOOL, int: INDEX, float: DType.FLOAT64, complex: DType.FLOAT64}
_CONSTANT_TYPES = (NoneType, EllipsisType, str, bytes, range, np.dtype, ModuleType)


class Items(np.ndarray):
    """The memory of a `bytes`, a `bytearray`, an `array.array` or a `memoryview`, whose items are Python numbers."""

    container: type

    @staticmethod
    def of(array: np.ndarray, container: type) -> Items:
        items = array.view(Items)
        items.container = container
        return items

    def __array_finalize__(self, source: Any) -> None:
        self.container = getattr(source, "container", memoryview)

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return item.item() if isinstance(item, np.generic) else item

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())


class Handle(Items):
    """An object that a kernel is given by its `id`, such as a random generator."""

    owner: Any

    @staticmethod
    def to(owner: Any) -> Handle:
        handle = np.array([id(owner)]).view(Handle)
        handle.container, handle.owner = type(owner), owner
        return handle


def container_of(array: np.ndarray) -> type | None:
    return array.container if isinstance(array, Items) else None


def describe(value: Any, name: str = "an argument") -> Argument:
    """The description of one value, with constant extents. Buffer and DLPack objects must be arrays by now."""
    if type(value) in WEAK_TYPES:
        return ScalarArgument(WEAK_TYPES[type(value)], value, is_complex=type(value) is complex)
    if isinstance(value, np.ndarray):
        dtype, is_complex = element_type(value.dtype, name)
        return ArrayArgument(
            dtype, value.shape, layout_of(value), is_complex, value.flags.writeable, container=container_of(value)
        )
    if isinstance(value, _CONSTANT_TYPES) or callable(value):
        return ConstantArgument(value)
    if isinstance(value, np.generic):
        dtype, is_complex = element_type(value.dtype, name)
        return ScalarArgument(dtype, value.item(), weak=False, is_complex=is_complex)
    if isinstance(value, tuple):
        return TupleArgument(tuple(describe(item, f"{name}[{position}]") for position, item in enumerate(value)))
    advice = "; pass np.array(...) or a tuple" if isinstance(value, list) else ""
    raise UnsupportedError(f"{name} is a {type(value).__name__}, which polyc cannot take{advice}")


def element_type(dtype: np.dtype, name: str) -> tuple[DType, bool]:
    """The type of the elements, or of their real parts, and whether they are complex."""
    if not dtype.isnative:
        raise UnsupportedError(
            f"{name} has the byte order of another computer ({dtype.str}); "
            f"convert it with .astype({dtype.newbyteorder('=').name!r})"
        )
    try:
        return DType.of(np.finfo(dtype).dtype if dtype.kind == "c" else dtype), dtype.kind == "c"
    except KeyError:
        raise UnsupportedError(f"{name} has dtype {dtype}, which polyc does not support") from None


def layout_of(array: np.ndarray) -> Layout:
    if array.flags.c_contiguous:
        return "C"
    if array.flags.f_contiguous:
        return "F"
    return "rows" if array.strides[-1] == array.itemsize else "strided"


def map_leaves(
    arguments: Sequence[Argument], change: Callable[[Path, Any], Argument], prefix: Path = ()
) -> tuple[Argument, ...]:
    """The descriptions with `change` applied to each that is not a tuple."""
    return tuple(
        replace(argument, items=map_leaves(argument.items, change, (*prefix, position)))
        if isinstance(argument, TupleArgument)
        else change((*prefix, position), argument)
        for position, argument in enumerate(arguments)
    )


def value_at(values: Sequence[Any], path: Path) -> Any:
    value: Any = values
    for position in path:
        value = value[position]
    return value
