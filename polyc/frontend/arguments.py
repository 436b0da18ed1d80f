"""Describing the values of a call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import Enum
from functools import reduce
from types import EllipsisType, ModuleType, NoneType
from typing import Any, cast

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.forms import (
    ArrayForm,
    ComplexForm,
    ConstantForm,
    ContainerForm,
    Form,
    Home,
    Mismatch,
    NumberForm,
    ScalarType,
    TupleForm,
    join,
    passed_arrays,
)
from polyc.frontend.interface import (
    Argument,
    ArrayArgument,
    ConstantArgument,
    ContainerArgument,
    Layout,
    Path,
    ScalarArgument,
    TupleArgument,
)
from polyc.frontend.structures import Held, kind_of
from polyc.ir import BOOL, INDEX, DType, build

WEAK_TYPES = {bool: BOOL, int: INDEX, float: DType.FLOAT64, complex: DType.FLOAT64}
_CONSTANT_TYPES = (NoneType, EllipsisType, str, bytes, range, np.dtype, ModuleType, Enum, Held)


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
        items = tuple(describe(item, f"{name}[{position}]") for position, item in enumerate(value))
        return TupleArgument(items, kind_of(value))
    if container_type(type(value)):
        try:
            form = _form_of([value], name)
        except Mismatch as mismatch:
            raise UnsupportedError(f"{name} holds both {mismatch}; pass a tuple") from None
        assert isinstance(form, ContainerForm)
        return ContainerArgument(form)
    raise UnsupportedError(f"{name} is a {type(value).__name__}, which polyc cannot take")


def container_type(kind: Any) -> type | None:
    """`list`, `dict` or `set`, for these and for Numba's typed containers."""
    if kind is list or kind is dict or kind is set:
        return kind
    is_numbas = isinstance(kind, type) and kind.__module__.startswith("numba.typed")
    return {"List": list, "Dict": dict}.get(kind.__name__) if is_numbas else None


def rows_of(container: Any) -> list[Any]:
    """The items of a list, a dict or a set, as the heap holds them. Compiled code fills in the hashes."""
    kind = container_type(type(container))
    if kind is list:
        return list(container)
    return [(0, *pair) for pair in (container if kind is dict else dict.fromkeys(container)).items()]


def _form_of(values: Sequence[Any], name: str) -> Form | None:
    """The least that holds all of these, which are in the container `name`."""
    kinds = set(map(type, values))
    if len(kinds) != 1:
        return reduce(join, (_form_of([x for x in values if type(x) is kind], name) for kind in kinds), None)
    (kind,), first = kinds, values[0]
    if container := container_type(kind):
        rows = [row for value in values for row in rows_of(value)]
        return ContainerForm(container, _form_of(rows, name))
    if issubclass(kind, tuple):
        if len(lengths := set(map(len, values))) > 1:
            raise UnsupportedError(f"{name} holds tuples of {min(lengths)} and of {max(lengths)} items")
        return TupleForm(tuple(cast(Form, _form_of(column, name)) for column in zip(*values)), kind)
    if kind in (np.ndarray, np.memmap):
        layouts = {(x.dtype, x.ndim, x.ndim > 0 and x.strides[-1] == x.itemsize, x.flags.c_contiguous) for x in values}
        return reduce(join, (_passed_form(*layout, name) for layout in layouts), None)
    if kind in (NoneType, str):
        return reduce(join, map(ConstantForm, set(values)), None)
    scalar = describe(first, f"an item of {name}") if kind in WEAK_TYPES or issubclass(kind, np.generic) else None
    if not isinstance(scalar, ScalarArgument):
        raise UnsupportedError(f"{name} holds a {kind.__name__}, which polyc cannot take in a container")
    part = NumberForm((ScalarType(scalar.dtype, scalar.weak),))
    return ComplexForm(part, part) if scalar.is_complex else part


def _passed_form(dtype: np.dtype, rank: int, has_rows: bool, c_order: bool, name: str) -> Form:
    real, is_complex = element_type(dtype, f"an item of {name}")
    steps = (*[None] * (rank - has_rows), *[build.const(1 + is_complex)] * has_rows)
    home = Home(passed_arrays(real), (*[build.ZERO] * (1 + rank), None, *steps))
    part = ArrayForm(real, (None,) * rank, (home,), c_order)
    return ComplexForm(part, part) if is_complex else part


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


def positional_names(function: Callable[..., Any], count: int) -> tuple[str, ...]:
    """A name for each of `count` positional arguments. Not every callable has a signature."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][:count]
    return (*names, *(f"arg{number}" for number in range(len(names), count)))
