"""Tuples, ranges and arrays, as things to measure, subscript and iterate over."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.python.arrays.indexing import get_item, subscript
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.control.merging import Irreconcilable, either
from polyc.frontend.python.heap import rows
from polyc.frontend.python.scalars.conversions import cast, common_type, held
from polyc.frontend.python.scalars.mixtures import joined
from polyc.frontend.python.scalars.ranges import countable, full_length
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Array,
    Complex,
    Container,
    List,
    Method,
    Number,
    Series,
    Tagged,
    describe,
    integer,
    is_array,
    like,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Const, Expr, Guard, Status, build
from polyc.ir.heap import UNBOUNDED

#: A loop over a tuple is unrolled, as is a list comprehension, up to this many items.
MAX_UNROLLED = 64
_MAX_SELECTED = 8


def iterable(ws: Workspace, value: Any) -> Series | tuple[Any, ...]:
    value = tuple(value) if isinstance(value, str) else value
    if isinstance(value, tuple) and len(value) <= MAX_UNROLLED:
        return held(ws, value)
    return value if isinstance(value, Series) else series_of(ws, value)


def series_of(ws: Workspace, value: Any) -> Series:
    value = value.iterated(ws) if isinstance(value, Structure) else value
    if isinstance(value, Series):
        return countable(ws, value)
    if isinstance(value, Container):
        return container_series(ws, value) if value.type is list else _keys(ws, value)
    value = held(ws, compressed(ws, value))
    if isinstance(value, tuple):
        return Series(build.ZERO, Const(len(value)), 1, lambda counter: _chosen(ws, value, counter))
    if not is_array(value) or not value.shape:
        refuse(f"cannot iterate over {describe(value)}")
    ws.shared.update(buffer for part in parts(value) for buffer in part.buffers)
    return Series(build.ZERO, value.shape[0], 1, lambda counter: get_item(ws, value, integer(counter)))


def container_series(ws: Workspace, container: Container, is_reversed: bool = False) -> Series:
    """Its rows. Python looks at the length in each round, which only a loop that may change it needs to do."""
    heap, subject = ws.heap, ("resized", ws.heap.site)
    if container.type is not list:
        ws.call(Method(container, "__iter__"))
    count, resizes, is_live = rows.row_count(ws, container), heap.resizes[container.kind], subject in heap.lessons

    def item(number: Expr) -> Any:
        position = count - 1 - number if is_reversed else number
        if stop_if := heap.stop_if:
            heap.watched[subject, container.kind] = resizes
            if is_live and container.type is not list:
                ws.call(Method(container, "__next__"), integer(count))
            if is_live:
                stop_if(build.le(rows.row_count(ws, container), position))
        return rows.get(ws, container, position)

    return Series(build.ZERO, UNBOUNDED if is_live and not is_reversed else count, 1, item)


def _keys(ws: Workspace, table: Container) -> Series:
    series = container_series(ws, table)
    order = ws.call(Method(table, "__order__")) if table.type is set else None

    def key(number: Expr) -> Any:
        row = series.item(number)  # This also sees to it that the table is unchanged.
        return (row if order is None else rows.get(ws, table, order.at([number])))[1]

    return replace(series, item=key)


def static_items(ws: Workspace, value: Any, site: Hashable) -> tuple[Any, ...]:
    """`items_of`, for the list that the site makes. If they cannot be counted now, that will be made on the heap."""
    try:
        return items_of(ws, value)
    except UnsupportedError:
        ws.heap.lessons.learn(site)
        raise


def items_of(ws: Workspace, value: Any, count: int | None = None) -> tuple[Any, ...]:
    """Every item, as it is now. Their number must be known at compile time, unless `count` says what it should be."""
    value = value.iterated(ws) if isinstance(value, Structure) else value
    if isinstance(value, tuple):
        return tuple(held(ws, value))
    series = series_of(ws, value)
    length = ws.not_negative(series.count)
    if count is None:
        count = ws.static(integer(length), "the number of items here")
        if count > MAX_UNROLLED:
            refuse(f"cannot unpack more than {MAX_UNROLLED} items; use a loop")
    ws.check(build.eq(length, count), Status.VALUE, f"expected {count} values to unpack")
    return tuple(held(ws, series.item(series.counter(Const(position)))) for position in range(count))


def sequence_item(ws: Workspace, items: Series | tuple[Any, ...], key: Any) -> Any:
    if isinstance(key, slice) and isinstance(items, tuple):
        if isinstance(items, List) and not all(map(ws.is_static, (key.start, key.stop, key.step))):
            rows.require_heap(ws, items)
        part = items[slice(*ws.static((key.start, key.stop, key.step), "a slice of a tuple"))]
        return rows.new_list(ws, part) if isinstance(items, List) else part
    if isinstance(items, Series) and not items.is_range:
        refuse("an iterator cannot be subscripted")
    items = items if isinstance(items, tuple) else countable(ws, items)
    length = Const(len(items)) if isinstance(items, tuple) else full_length(ws, items)
    position = subscript(ws, ws.size(key, "this subscript"), length, "a sequence")
    if isinstance(position, Guard):
        ws.check(position.condition, Status.INDEX, position.fault.message)
        position = position.value
    if isinstance(items, tuple) and not items:
        ws.fail(Status.INDEX, "an empty sequence has no items")
    return _chosen(ws, items, position) if isinstance(items, tuple) else items.item(items.counter(position))


def _chosen(ws: Workspace, items: tuple[Any, ...], position: Expr) -> Any:
    """The item at a position that is in range."""
    if isinstance(position, Const):
        return items[int(position.value)]
    first = items[0]
    if all(isinstance(item, tuple) and len(item) == len(first) for item in items):
        return like(first, (_chosen(ws, column, position) for column in zip(*items)))
    if all(python_type(item) is list for item in items):
        rows.require_heap(ws, *items)
    if all(isinstance(item, Container) and item.kind is first.kind for item in items):
        return Container(ws.let("chosen", _bisected([x.handle for x in items], position, 0, build.select)), first.kind)
    if all(isinstance(item, Container) for item in items):
        rows.unite(items)
    if all(isinstance(item, Complex) for item in items) and len(set(map(python_type, items))) == 1:
        return Complex(*_chosen(ws, tuple(map(parts, items)), position))
    if all(isinstance(item, Number | Tagged) for item in items):
        return joined(ws, items, lambda _, numbers: _chosen_number(ws, numbers, position))
    if all(isinstance(item, Array) for item in items):
        try:
            return _bisected(list(items), position, 0, either)
        except Irreconcilable:
            pass
    return items[ws.static(integer(position), "the subscript of a tuple whose items differ in kind")]


def _chosen_number(ws: Workspace, numbers: list[Number], position: Expr) -> Number:
    dtype, weak = common_type(numbers)
    exprs = [cast(number.expr, dtype) for number in numbers]
    if len(exprs) > _MAX_SELECTED and all(isinstance(expr, Const) for expr in exprs):
        table = np.array([Number(expr).constant for expr in exprs], dtype.numpy)
        return Number(ws.parameters.array(ws.parameters.capture("table", table))[position], weak)
    return Number(_bisected(exprs, position, 0, build.select), weak)


def _bisected(items: list[Any], position: Expr, first: int, choose: Any) -> Any:
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    low, high = (
        _bisected(items[:half], position, first, choose),
        _bisected(items[half:], position, first + half, choose),
    )
    return choose(build.lt(position, first + half), low, high)
