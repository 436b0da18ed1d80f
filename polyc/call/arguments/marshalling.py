"""Copying Python's containers to the heap and back, a column at a time. Arrays are passed and returned by reference."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from polyc.call.arguments.heap import Heap, view_block
from polyc.call.arguments.operands import address, view_of
from polyc.errors import UnsupportedError
from polyc.frontend.arguments import rows_of
from polyc.frontend.forms import (
    REMOVED,
    ArrayForm,
    ComplexForm,
    ContainerForm,
    Header,
    NumberForm,
    ScalarType,
    Terms,
    TupleForm,
    holds_handles,
    passed_arrays,
    row_layout,
)
from polyc.frontend.structures import is_named_tuple
from polyc.ir import INDEX, Buffer, Const, DType
from polyc.ir.heap import HeapBuffer

_WORD = INDEX.numpy


class Marshal:
    """For one call. `arrays` has the memory of each array parameter, and the object that was passed for it."""

    def __init__(self, heap: Heap, arrays: Mapping[Buffer, tuple[np.ndarray, Any]]) -> None:
        self._heap, self._arrays = heap, arrays
        #: The containers that were passed, by their identity, each with its handle and its form.
        self._passed: dict[int, tuple[Any, int, ContainerForm]] = {}
        #: The arrays in them, by the buffer that the code reaches them through.
        self.passed_arrays: dict[Buffer, list[np.ndarray]] = {}
        #: The Python object for each handle, and for each layout of an array.
        self._objects: dict[Any, Any] = {}

    def store(self, containers: Sequence[tuple[Any, ContainerForm]]) -> list[int]:
        """The handles of the arguments."""
        handles = [self._store(*pair) for pair in containers]
        if handles:
            self._heap.pin([handle for _, handle, _ in self._passed.values()])
        return handles

    def write_back(self) -> None:
        for container, handle, form in self._passed.values():
            if form.is_changed and form.type is set:  # The keys that stay keep their places.
                keys = [key for _, key, _ in self._rows(form, [handle])[0]]
                for key in container.difference(keys):  # `difference_update` would rebuild the table.
                    container.remove(key)
                container.update(keys)
            elif form.is_changed:
                contents = _container(form, *self._rows(form, [handle]))
                container.clear()
                (container.extend if form.type is list else container.update)(contents)

    def load(self, form: Any, columns: np.ndarray) -> Any:
        """A result."""
        return self._values(form, iter(columns[:, None]), 1)[0]

    # To the heap

    def _store(self, container: Any, form: ContainerForm) -> int:
        if id(container) in self._passed:
            _, handle, earlier = self._passed[id(container)]
            if earlier.kind != form.kind:
                raise UnsupportedError(f"one {form.type.__name__} is passed twice, in different forms; pass a copy")
            return handle
        rows, block = rows_of(container), 0
        if rows and form.item is not None:
            dtype, width = row_layout(form.item)
            cells = np.zeros((len(rows), width), dtype.numpy)
            for number, column in enumerate(self._columns(form.item, rows)):
                cells[:, number] = column if column.dtype == cells.dtype else column.view(f"i{column.itemsize}")
            block = self._heap.store(cells, holds_handles(form.item))
        words = {Header.LENGTH: len(rows), Header.CAPACITY: len(rows), Header.ROWS: block, Header.SIZE: len(rows)}
        handle = self._heap.store(np.array([words.get(word, 0) for word in Header], _WORD), holds_handles=True)
        self._passed[id(container)], self._objects[handle] = (container, handle, form), container
        return handle

    def _columns(self, form: Any, values: Sequence[Any]) -> list[np.ndarray]:
        match form:
            case NumberForm(types=(only,)):
                return [np.array(values, only.dtype.numpy)]
            case NumberForm():
                positions = {each.python: number for number, each in reversed(list(enumerate(form.types)))}
                tags = [positions[type(value)] for value in values]
                cells = (
                    [x if form.types[n].dtype is dtype else 0 for x, n in zip(values, tags)] for dtype in form.dtypes
                )
                return [np.array(tags, _WORD), *(np.array(x, dtype.numpy) for x, dtype in zip(cells, form.dtypes))]
            case ComplexForm():
                reals, imaginaries = [x.real for x in values], [x.imag for x in values]
                return self._columns(form.real, reals) + self._columns(form.imag, imaginaries)
            case TupleForm():
                return [column for item, part in zip(form.items, zip(*values)) for column in self._columns(item, part)]
            case ArrayForm():
                return list(np.array([self._array_columns(form, array) for array in values], _WORD).T.copy())
            case ContainerForm():
                return [np.array([self._store(value, form) for value in values], _WORD)]
        return []

    def _array_columns(self, form: ArrayForm, array: np.ndarray) -> list[int]:
        own, start, size = passed_arrays(form.dtype), address(array), array.itemsize
        if start % size or not array.flags.aligned:
            raise UnsupportedError("an array in a container is not aligned in memory; pass a copy")
        self.passed_arrays.setdefault(own, []).append(array)
        self._objects[start, array.shape, array.strides, array.dtype] = array
        terms = [0] * (1 + array.ndim) + [start // size, *(stride // size for stride in array.strides)]
        columns = [[home.buffer for home in form.homes].index(own)] * (len(form.homes) > 1)
        columns += [extent for extent, fixed in zip(array.shape, form.shape) if fixed is None]
        for buffer, known in form.homes:
            columns += (
                [x for x, fixed in zip(terms, known) if fixed is None] if buffer == own else [0] * known.count(None)
            )
        return columns

    # From the heap

    def _rows(self, form: ContainerForm, handles: Sequence[int]) -> list[list[Any]]:
        """Those of each container. All are converted together, since a nested list often has many short ones."""
        if form.item is None or not handles:
            return [[] for _ in handles]
        dtype, width = row_layout(form.item)
        blocks = [_cells(handle, dtype, width) for handle in handles]
        if form.type is not list:
            blocks = [block[block[:, 0] != REMOVED] for block in blocks]
        cells = np.concatenate(blocks)
        columns = (_from_cells(cells[:, number], column) for number, column in enumerate(form.item.columns))
        rows = self._values(form.item, columns, len(cells))
        return [rows[start:stop] for start, stop in pairwise(accumulate(map(len, blocks), initial=0))]

    def _values(self, form: Any, columns: Iterator[np.ndarray], count: int) -> list[Any]:
        match form:
            case NumberForm():
                tags = next(columns) if len(form.types) > 1 else None
                cells = {dtype: next(columns) for dtype in form.dtypes}
                options = [(each, cells[each.dtype]) for each in form.types]
                return _numbers(*options[0]) if tags is None else _mixed_numbers(options, tags)
            case ComplexForm():
                return list(map(_complex, *(self._values(part, columns, count) for part in (form.real, form.imag))))
            case TupleForm():
                items = [self._values(item, columns, count) for item in form.items]
                rows = list(zip(*items)) if items else [()] * count
                return list(map(form.type._make, rows)) if is_named_tuple(form.type) else rows
            case ArrayForm():
                words = [next(columns).tolist() for _ in form.columns]
                return [self._array(form, (column[row] for column in words)) for row in range(count)]
            case ContainerForm():
                handles = next(columns).tolist()
                new = [handle for handle in dict.fromkeys(handles) if handle not in self._objects]
                self._objects.update(zip(new, [_container(form, rows) for rows in self._rows(form, new)]))
                return [self._objects[handle] for handle in handles]
        return [form.value] * count

    def _array(self, form: ArrayForm, words: Iterator[int]) -> np.ndarray:
        def filled(terms: Terms) -> list[int]:
            return [int(term.value) if isinstance(term, Const) else next(words) for term in terms]

        number, shape = next(words) if len(form.homes) > 1 else 0, tuple(filled(form.shape))
        buffer, terms = [(home.buffer, filled(home.terms)) for home in form.homes][number]
        dtype, width, base, original = form.dtype.numpy, 1 + len(shape), None, None
        if isinstance(buffer, HeapBuffer):
            base = self._heap.adopt(terms[0]) if terms[0] else None
            units = [0, *[dtype.itemsize] * (len(buffer.shape) - 1)]
        else:
            base, original = self._arrays[buffer]
            units = list(base.strides)
        offset, *strides = (sum(map(mul, units, terms[axis::width])) for axis in range(width))
        start = offset + (0 if base is None else address(base))
        layout = start, shape, tuple(strides), dtype
        if isinstance(original, np.ndarray) and layout == (
            address(original),
            original.shape,
            original.strides,
            original.dtype,
        ):
            return original
        if layout not in self._objects:
            base = self._owner(buffer, start) if base is None else base
            self._objects[layout] = array = view_of(base, *layout) if all(shape) else np.empty(shape, dtype)
            array.flags.writeable &= form.writable
        return self._objects[layout]

    def _owner(self, buffer: Buffer, start: int) -> Any:
        """An array that was passed in a container, and that keeps this address alive."""
        arrays = self.passed_arrays[buffer]
        return next((x for x in arrays if byte_bounds(x)[0] <= start < byte_bounds(x)[1]), None)


def _cells(handle: int, dtype: DType, width: int) -> np.ndarray:
    """A view of the rows of a container."""
    count, _, block = view_block(handle, (Header.ROWS + 1,), _WORD).tolist()
    return view_block(block, (count, width), dtype.numpy)


def _container(form: ContainerForm, rows: list[Any]) -> Any:
    return rows if form.type is list else form.type(row[1:] if form.type is dict else row[1] for row in rows)


def _mixed_numbers(options: Sequence[tuple[ScalarType, np.ndarray]], tags: np.ndarray) -> list[Any]:
    """Each row's tag picks its type and its column. Most rows have the same, so only the others are set one by one."""
    usual = int(np.bincount(tags, minlength=1).argmax())
    numbers = _numbers(*options[usual])
    for tag, (kind, column) in enumerate(options):
        if tag != usual:
            rows = np.flatnonzero(tags == tag)
            for row, number in zip(rows.tolist(), _numbers(kind, column[rows])):
                numbers[row] = number
    return numbers


def _numbers(kind: ScalarType, column: np.ndarray) -> list[Any]:
    return column.tolist() if kind.weak else list(column)


def _from_cells(cells: np.ndarray, dtype: DType) -> np.ndarray:
    return cells if cells.dtype == dtype.numpy else cells.astype(f"i{dtype.size}").view(dtype.numpy)


def _complex(real: Any, imag: Any) -> Any:
    """Parts that lie side by side give a view, and others a copy."""
    if type(real) is float:
        return complex(real, imag)
    dtype = np.result_type(real, 1j)
    if isinstance(real, np.ndarray) and real.size and address(imag) == address(real) + real.itemsize:
        return view_of(real, address(real), real.shape, real.strides, dtype)
    result = np.empty(real.shape, dtype)
    result.real, result.imag = real, imag
    return result if isinstance(real, np.ndarray) else result[()]
