"""The arguments, or the result, of a recursive function. What is the same in all calls stays as it is, and cells carry
the rest: a scalar in a type that holds it in each call, and an array or a container as the columns of its form.
"""

from __future__ import annotations

from dataclasses import replace
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from polyc.frontend.python.control.merging import Irreconcilable
from polyc.frontend.python.control.moving import Mover, Moving
from polyc.frontend.python.heap.rows import require_heap
from polyc.frontend.python.scalars.conversions import cast, common_type
from polyc.frontend.python.scalars.mixtures import as_tagged, joined, options_of
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Array,
    Complex,
    Container,
    List,
    Number,
    Path,
    Tagged,
    is_scalar,
    leaves,
    like,
    map_leaves,
    python_type,
    tag_of,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Buffer, DType, Load
from polyc.ir.traversal import find, free_vars

_CONSTANTS = (type(None), str, Enum, type, np.dtype, FunctionType)


class Passing:
    """A *place* is like the values that it stands for, with cells or a `Moving` for the parts that vary.

    The local buffers from `first_local` on belong to one call.
    """

    def __init__(self, ws: Workspace, first_local: int, is_result: bool = False) -> None:
        self._ws, self._first_local, self._is_result = ws, first_local, is_result
        self._mover = Mover(ws, first_local)
        self._cells: dict[tuple[Path, DType], Buffer] = {}

    def widened(self, path: Path, place: Any, value: Any) -> Any:
        """The place that holds the value too. Raises `Irreconcilable` if there is none."""
        if isinstance(place, Number | Tagged) and isinstance(value, Number | Tagged):
            return place if self._is_same(place, value) else self.scalar(path, place, value)
        if python_type(value) is list and not isinstance(place, Container | Moving) or isinstance(value, List):
            if self._is_same(place, value):
                return place
            require_heap(self._ws, place, value)
        if isinstance(place, Array | Container | Moving) and isinstance(value, Array | Container):
            return place if self._is_same(place, value) else self._mover.widened(place, value)
        if type(place) is type(value):
            if isinstance(place, tuple) and len(place) == len(value):
                return like(place, (self.widened((*path, n), *pair) for n, pair in enumerate(zip(place, value))))
            if isinstance(place, Structure) and place.is_like(value):
                items = zip(place.steps, place.items, value.items)
                return place.with_items(self.widened((*path, step), *pair) for step, *pair in items)
            if isinstance(place, Complex) and (not is_scalar(place) or python_type(place) is python_type(value)):
                real = self.widened((*path, "re"), place.real, value.real)
                return Complex(real, self.widened((*path, "im"), place.imag, value.imag))
            if self._is_same(place, value):
                return place
        raise Irreconcilable(place.entry if isinstance(place, Moving) else place, value)

    def scalar(self, path: Path, *values: Number | Tagged) -> Number | Tagged:
        """The place, in cells, that holds each of these."""

        def cell(part: Path, given: list[Number]) -> Number:
            dtype, weak = common_type(given)
            key = (*path, *part), dtype
            if key not in self._cells:
                self._cells[key] = self._ws.buffer("_".join(map(str, key[0])), dtype)
            return Number(self._cells[key][()], weak)

        return joined(self._ws, values, cell)

    def varying(self, path: Path, place: Any) -> list[Path]:
        """The paths of the scalars that are in cells."""
        return [where for where, part in leaves(path, place).items() if self._is_cell(part)]

    def cells(self, path: Path, place: Any) -> list[Buffer]:
        found: list[Buffer] = []
        for where, part in leaves(path, place).items():
            if isinstance(part, Moving):
                found += [self._mover.cell(where, number) for number in range(len(part.form.columns))]
            elif self._is_cell(part):
                found.append(part.expr.buffer)
        return found

    def store(self, path: Path, place: Any, value: Any) -> None:
        ws = self._ws
        if isinstance(place, Moving):
            self._mover.store(path, place, value)
        elif isinstance(place, Tagged):
            tagged = as_tagged(ws, value)
            self.store(path, place.tag, tagged.tag)
            for option in tagged.options:
                self.store(path, options_of([place])[tag_of(option)], option)
        elif self._is_cell(place):
            ws.store(place.expr.buffer, cast(value.expr, place.dtype))
        elif isinstance(place, Complex):
            self.store((*path, "re"), place.real, value.real)
            self.store((*path, "im"), place.imag, value.imag)
        elif isinstance(place, Structure):
            for step, *given in zip(place.steps, place.items, value.items):
                self.store((*path, step), *given)
        elif isinstance(place, tuple):
            for number, pair in enumerate(zip(place, value)):
                self.store((*path, number), *pair)

    def load(self, path: Path, place: Any) -> Any:
        """The value that the place holds now. An integer argument is named, so that it can bound affine loops."""
        ws = self._ws

        def present(where: Path, part: Any) -> Any:
            if isinstance(part, Moving):
                return self._mover.value(where, part)
            if not self._is_cell(part):
                return part
            if part.dtype is INDEX and not self._is_result:
                return replace(part, expr=ws.let(part.expr.buffer.label, part.expr))
            return ws.hold(part)

        return map_leaves(path, place, present)

    def _is_cell(self, part: Any) -> bool:
        return isinstance(part, Number) and isinstance(part.expr, Load) and part.expr.buffer in self._cells.values()

    def _is_same(self, place: Any, value: Any) -> bool:
        """Are they one value, which means the same outside the call?"""
        ws = self._ws
        if isinstance(place, Number) and isinstance(value, Number):
            place, value = (replace(x, expr=ws.current(x.expr)) for x in (place, value))
        if type(place) is not type(value) or place is not value and place != value:
            return False
        return all(map(self._lasts, leaves((), value).values()))

    def _lasts(self, part: Any) -> bool:
        match part:
            case Number(expr=expr) | Container(handle=expr):
                exprs: tuple[Any, ...] = (expr,)
            case Array():
                exprs = (part.element, *part.shape)
            case _:
                return not self._is_result or isinstance(part, _CONSTANTS)
        is_inner = any(self._ws.locals.get(buffer, -1) >= self._first_local for buffer in find(exprs, Buffer))
        return not is_inner and self._ws.hidden.isdisjoint(free_vars(exprs))
