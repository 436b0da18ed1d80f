"""What the routines of this package may call, beside the supported part of Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from polyc.frontend.forms import ArrayForm, ComplexForm, Header, NumberForm, TupleForm
from polyc.frontend.interface import numpy_dtype
from polyc.frontend.python.arrays.indexing import subscript
from polyc.frontend.python.control.sequences import container_series, static_items
from polyc.frontend.python.heap import rows
from polyc.frontend.python.scalars.conversions import cast
from polyc.frontend.python.state.heap import Kind, Retry, kinds_in
from polyc.frontend.python.state.values import (
    Container,
    Number,
    describe,
    dtype_of,
    integer,
    leaves,
    literal,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, DType, Expr, Op, build


@dataclass(frozen=True)
class Primitive:
    """`handler` takes the workspace, and then the arguments of the call."""

    handler: Callable[..., Any]


def primitive(handler: Callable[..., Any]) -> Any:
    return Primitive(handler)


# Rows. Only `get_item` and `set_item` check a position.

length = primitive(lambda ws, container: integer(rows.length(ws, container)))
row_count = primitive(lambda ws, container: integer(rows.row_count(ws, container)))
cells = primitive(rows.rows)
get = primitive(lambda ws, container, position: rows.get(ws, container, ws.position(position)))
put = primitive(lambda ws, container, position, value: rows.put(ws, container, ws.position(position), value))
resize = primitive(lambda ws, container, count: rows.resize(ws, container, ws.size(count)))
truncate = primitive(lambda ws, container, count: rows.truncate(ws, container, ws.position(count)))
empty_like = primitive(lambda ws, container: rows.new_container(ws, container.kind))
empty = primitive(lambda ws, kind: rows.new_container(ws, ws.heap.lessons.kind(ws.heap.site, kind)))
backwards = primitive(lambda ws, items: container_series(ws, items, is_reversed=True))


@primitive
def admit(ws: Workspace, container: Container, value: Any) -> None:
    rows.admit(ws, container, value)


@primitive
def declare(ws: Workspace, container: Container, item_type: Any) -> Container:
    """Numba's typed containers convert their items, if those are real numbers."""
    if isinstance(item_type, type) and issubclass(item_type, np.integer | np.floating | np.bool_):
        container.kind.declared = DType.of(item_type)
    return container


@primitive
def changed_cells(ws: Workspace, container: Container) -> Any:
    container.kind.is_changed = True
    return rows.rows(ws, container)


@primitive
def get_item(ws: Workspace, items: Container, key: Any) -> Any:
    return rows.get(ws, items, subscript(ws, ws.position(key), rows.length(ws, items), "a list"))


@primitive
def set_item(ws: Workspace, items: Container, key: Any, value: Any) -> None:
    rows.put(ws, items, subscript(ws, ws.position(key), rows.length(ws, items), "a list"), value)


@primitive
def unrolled_list(ws: Workspace, iterable: Any = ()) -> Any:
    return rows.new_list(ws, static_items(ws, iterable, ws.heap.site))


# Hash tables

reindex = primitive(rows.reindex)
entries = primitive(lambda ws, table: container_series(ws, table))
mask_of = primitive(lambda ws, table: integer(rows.slots(ws, table).shape[0] - 1))
row_in = primitive(lambda ws, table, slot: integer(rows.slots(ws, table).at([slot.expr])))
set_slot = primitive(lambda ws, table, slot, row: ws.write(rows.slots(ws, table).at([slot.expr]), row.expr))
set_size = primitive(lambda ws, table, size: ws.write(rows.field(ws, table, Header.SIZE), size.expr))
set_hash = primitive(lambda ws, table, row, code: ws.write(rows.rows(ws, table).at([row.expr, build.ZERO]), code.expr))


is_passed = primitive(lambda ws, table: literal(table.kind.is_passed))
is_iterated = primitive(lambda ws, table: literal(table.kind.is_iterated))


@primitive
def holds_tables(ws: Workspace, value: Any) -> Number:
    kinds = [part.kind for part in leaves((), value).values() if isinstance(part, Container)]
    return literal(any(each.type is not list for kind in kinds for each in kinds_in(kind)))


@primitive
def need_order(ws: Workspace, table: Container) -> None:
    if not table.kind.is_iterated:
        table.kind.is_iterated = True
        raise Retry


@primitive
def shuffle(ws: Workspace, table: Container) -> None:
    """From here on, the order in which CPython would go through a set of this kind is not known."""
    if table.type is set and table.kind.is_iterated:
        refuse("the order of a set is not known after this, and something depends on it; loop over sorted() of the set")
    ws.heap.shuffled.add(table.kind)


@primitive
def note_change(ws: Workspace, table: Container, change: str) -> None:
    """The caller's set is updated from the final items. That gives CPython's order if they only came, or only went."""
    if table.type is set and table.kind.is_passed:
        if ws.heap.set_changes.setdefault(table.kind, change) != change or change == "merge":
            refuse("a set that is passed may only have single items added, or only removed; work on its .copy()")


@primitive
def hash_of(ws: Workspace, key: Any) -> Number:
    """Not negative. Each number counts as a float64, so equal numbers of all types agree."""
    code: Expr = build.const(0, DType.UINT64)
    for part in leaves((), key).values():
        if isinstance(part, Number):
            ws.guesses.require_exact(part)
            bits = Op("bitcast", (cast(part.expr, DType.FLOAT64) + 0.0,), DType.UINT64)
            code = _folded(_folded(build.op("xor", code, bits)) * 0x9E3779B97F4A7C15) * 0xD6E8FEB86659FD93
        elif not (part is None or isinstance(part, str)):
            refuse(f"{describe(part)} cannot be a key; use a number, or a tuple of numbers")
    return integer(build.cast(build.op("shr", _folded(code), 1), INDEX))


def _folded(code: Expr) -> Expr:
    return build.op("xor", code, build.op("shr", code, 32))


# Arrays of lists


@primitive
def nesting(ws: Workspace, items: Container) -> Number:
    """The rank of the array."""
    ranks = {rank for rank, _ in _elements(ws, items.kind, 0)}
    return literal(ranks.pop()) if len(ranks) == 1 else refuse("the items of this list differ in shape")


@primitive
def list_depth(ws: Workspace, items: Container) -> tuple[Number, ...]:
    """1, 2, ..., for each level of lists from the outermost on."""
    form: Any = items.kind
    depth = 0
    while isinstance(form, Kind):
        form, depth = form.root.item, depth + 1
    return tuple(map(integer, range(1, depth + 1)))


@primitive
def element_types(ws: Workspace, items: Container, has_empty_parts: Number) -> tuple[np.dtype, ...]:
    """What some of the types in the list may promote to, narrowest first. A list that is empty counts as a float."""
    found = {dtype for _, dtype in _elements(ws, items.kind, 0)}
    if has_empty_parts.constant and isinstance(items.kind.item, Kind):
        found.add(np.dtype(float))
    subsets = (subset for count in (1, 2, 3) for subset in combinations(found, count))
    promoted = {np.result_type(*subset) for subset in subsets}
    return tuple(sorted(promoted, key=lambda x: ("bifc".index(x.kind.replace("u", "i")), x.itemsize, x.kind)))


@primitive
def holds_number(ws: Workspace, dtype: np.dtype, value: Any) -> Number:
    """For a scalar or an array. NumPy takes a Python number in a list as 64 bits wide."""
    return literal(bool(np.can_cast(dtype_of(value), dtype)))


def _elements(ws: Workspace, form: Any, rank: int) -> Iterator[tuple[int, np.dtype]]:
    """For each type of number in the form: how deep it lies, and its dtype."""
    match form:
        case Kind() if form.type is list:
            ws.heap.laid_out.add(form.root)
            item = form.root.item
            yield from [(rank + 1, np.dtype(float))] if item is None else _elements(ws, item, rank + 1)
        case TupleForm():
            yield from (element for item in form.items for element in _elements(ws, item, rank + 1))
        case ComplexForm():
            yield from ((n, numpy_dtype(DType.of(x), True)) for n, x in _elements(ws, form.real, rank))
        case ArrayForm():
            yield rank + len(form.shape), form.dtype.numpy
        case NumberForm():
            yield from ((rank, dtype.numpy) for dtype, _ in form.types)
        case _:
            refuse(f"cannot make an array of {form}")
