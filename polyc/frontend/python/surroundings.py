"""Values that come from outside the function: its arguments, and the globals and closure cells that it reads."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from types import FunctionType
from typing import Any, cast

import numpy as np

from polyc.frontend.arguments import WEAK_TYPES
from polyc.frontend.forms import ContainerForm, TupleForm
from polyc.frontend.generators import GENERATOR_TYPES
from polyc.frontend.interface import (
    LENGTH,
    MISSING,
    Argument,
    ArrayArgument,
    ConstantArgument,
    ContainerArgument,
    Path,
    ScalarArgument,
    TupleArgument,
)
from polyc.frontend.numba import plain_equivalent
from polyc.frontend.python.scalars.ranges import range_of
from polyc.frontend.python.state.values import (
    Array,
    Borrowed,
    Container,
    List,
    Named,
    Number,
    axis_vars,
    from_parts,
    literal,
    named_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.python.structures.instances import Instance
from polyc.frontend.python.structures.labelled import Labelled
from polyc.frontend.python.structures.named import Constructor
from polyc.frontend.python.structures.records import Records
from polyc.frontend.structures import Held, LabelKind, ObjectKind, RecordKind, kind_of
from polyc.ir import Buffer, Var

MAX_LIST_LENGTH = 4096

#: From Python 3.14 on, it keeps a place among the arguments of a partial.
_PLACEHOLDER = getattr(functools, "Placeholder", MISSING)


@dataclass(frozen=True, eq=False)
class Membership:
    """`x in items` as a subscript, so that a translation can be made to depend on the answer."""

    items: set[Any] | frozenset[Any] | dict[Any, Any]

    def __getitem__(self, item: Any) -> bool:
        return item in self.items


def argument_values(ws: Workspace, arguments: Sequence[Argument], prefix: Path = ()) -> tuple[Any, ...]:
    return tuple(_argument(ws, argument, (*prefix, position)) for position, argument in enumerate(arguments))


def global_value(ws: Workspace, function: FunctionType, name: str) -> Any:
    """A name that the function does not bind itself."""
    look_up, cells = ws.parameters.look_up, function.__code__.co_freevars
    if name in cells and function.__closure__:
        value = look_up(function.__closure__[cells.index(name)], "cell_contents", is_attribute=True)
    elif function.__module__ and function.__module__.startswith("polyc.frontend."):
        value = function.__globals__.get(name, vars(builtins).get(name, MISSING))
    elif (value := look_up(function.__globals__, name)) is MISSING:
        value = look_up(cast(Any, function).__builtins__, name)
    return refuse(f"the name '{name}' is not defined") if value is MISSING else from_python(ws, value, name)


def from_python(ws: Workspace, value: Any, name: str) -> Any:
    """Numbers become constants, and arrays are held by reference."""
    if type(value) in WEAK_TYPES or isinstance(value, np.number | np.bool_):
        return literal(value)
    if isinstance(value, Enum) and isinstance(value, int):
        return literal(int(value))
    if isinstance(value, Named):
        return value
    if isinstance(value, Held):
        return from_python(ws, value.value, name)
    if type(value) in (np.ndarray, np.recarray) and value.dtype.names:
        fields = [from_python(ws, np.asarray(value)[field], f"{name}_{field}") for field in value.dtype.names]
        return Records.of(RecordKind(type(value), value.dtype, value.ndim), fields)
    if isinstance(value, np.ndarray):
        if type(value) not in (np.ndarray, np.memmap):
            refuse(f"{name} is a {type(value).__name__}, and polyc takes only plain arrays")
        buffer = ws.parameters.array(ws.parameters.capture(name, value))
        return _array(buffer, value.dtype.kind == "c", value.flags.c_contiguous)
    if type(value) is bytes:
        buffer = ws.parameters.array(ws.parameters.capture(name, np.frombuffer(value, np.uint8)))
        return replace(Array.of(buffer), container=bytes)
    if isinstance(value, tuple | list) and len(value) > MAX_LIST_LENGTH:
        refuse(f"{name} has more than {MAX_LIST_LENGTH} items; make it an array")
    if isinstance(value, tuple):
        items = tuple(from_python(ws, item, name) for item in value)
        return named_type(kind)(items) if (kind := kind_of(value)) else items
    if isinstance(value, list):
        length = ws.parameters.look_up(value, LENGTH)
        return List(from_python(ws, ws.parameters.look_up(value, n), name) for n in range(length))
    if isinstance(value, slice):
        return slice(*from_python(ws, (value.start, value.stop, value.step), name))
    if isinstance(value, range):
        return range_of(ws, *map(literal, (value.start, value.stop, value.step)))
    return plain_equivalent(value)


def dict_items(ws: Workspace, mapping: dict[str, Any]) -> dict[str, Any]:
    """A copy of the dict. The translation is stale once an item is added, removed or replaced."""
    ws.parameters.look_up(mapping, LENGTH)
    return {key: ws.parameters.look_up(mapping, key) for key in mapping}


def defaults_of(ws: Workspace, function: FunctionType, is_watched: bool) -> dict[str, Any]:
    """The default of each parameter that has one, as a Python object. polyc's own routines need no watching."""
    code, positional, named = function.__code__, function.__defaults__, function.__kwdefaults__
    if is_watched:
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            ws.parameters.look_up(function, name, is_attribute=True)
        named = None if named is None else dict_items(ws, named)
    return dict(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(positional or ()))) | (named or {})


def partial_call(
    ws: Workspace, function: functools.partial[Any], args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Any, list[Any], dict[str, Any]]:
    """The function that a partial calls, with its positional and its keyword arguments."""
    look_up = functools.partial(ws.parameters.look_up, function, is_attribute=True)
    callee, stored, named = map(look_up, ("func", "args", "keywords"))
    given, positional = list(args), []
    for value in stored:
        if value is not _PLACEHOLDER:
            positional.append(from_python(ws, value, "args"))
        elif given:
            positional.append(given.pop(0))
        else:
            refuse("this call has too few arguments for the placeholders of its partial")
    named = {name: from_python(ws, value, name) for name, value in dict_items(ws, named).items()}
    return plain_equivalent(callee), positional + given, named | keywords


def constructor_of(ws: Workspace, kind: Any) -> Constructor:
    """For the class of a named tuple."""
    defaults = ws.parameters.look_up(kind.__new__, "__defaults__", is_attribute=True) or ()
    pairs = zip(reversed(kind._fields), reversed(defaults))
    return Constructor(kind, {name: from_python(ws, value, name) for name, value in pairs})


def _structure(ws: Workspace, argument: TupleArgument, path: Path) -> Any:
    kind = argument.kind
    if isinstance(kind, ObjectKind):

        def read(position: int) -> Any:
            ws.parameters.use((*path, position))
            return _argument(ws, argument.items[position], (*path, position))

        convert = functools.partial(from_python, ws, name="an attribute")
        return Instance(type=kind.type, path=path, kind=kind, read=read, convert=convert)
    items = argument_values(ws, argument.items, path)
    if isinstance(kind, RecordKind):
        return replace(Records.of(kind, items), path=path)
    if isinstance(kind, LabelKind):
        return Labelled.of(kind, items, path)
    return named_type(kind)(items) if kind else items


def _argument(ws: Workspace, argument: Argument, path: Path) -> Any:
    if isinstance(argument, TupleArgument):
        return _structure(ws, argument, path)
    if isinstance(argument, ContainerArgument):
        kind = ws.heap.arguments[path] = _with_kinds(ws, argument.form, path)
        return Container(ws.parameters.handle(path), kind)
    if isinstance(argument, ArrayArgument):
        buffer = ws.parameters.array(path)
        if argument.container in GENERATOR_TYPES:
            return Borrowed(argument.container, Number(buffer[0]))
        for extent in buffer.shape:
            if isinstance(extent, Var):
                ws.prover.add_size(extent)
                ws.prover.learn(extent, extent)
        array = _array(buffer, argument.is_complex, argument.layout == "C")
        return replace(array, container=argument.container) if argument.container else array
    if isinstance(argument, ScalarArgument):
        variables = [ws.parameters.scalar(path, part) for part in range(1 + argument.is_complex)]
        if not argument.dtype.is_float:
            ws.integer_arguments[variables[0]] = path
        return from_parts([Number(variable, argument.weak) for variable in variables])
    assert isinstance(argument, ConstantArgument)
    return from_python(ws, argument.value, "an argument")


def _with_kinds(ws: Workspace, form: Any, place: tuple[Any, ...]) -> Any:
    """Containers of one form may be one object, so they share a kind. Empty ones say nothing of their future items."""
    if isinstance(form, TupleForm):
        return replace(form, items=tuple(_with_kinds(ws, x, (*place, n)) for n, x in enumerate(form.items)))
    if not isinstance(form, ContainerForm):
        return form
    kind = ws.heap.lessons.kind(form if form.item else place, form.type)
    kind.is_passed = True
    kind.item = kind.item or _with_kinds(ws, form.item, (*place, "item"))
    return kind


def _array(buffer: Buffer, is_complex: bool, c_order: bool) -> Any:
    if not is_complex:
        return Array.of(buffer, c_order)
    shape = buffer.shape[:-1]
    return from_parts([Array(shape, buffer[(*axis_vars(len(shape)), part)], c_order) for part in range(2)])
