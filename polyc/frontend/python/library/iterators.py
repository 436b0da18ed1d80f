"""NumPy's iterators and `itertools.product`, as generators. A loop over one becomes a nest of plain loops."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyc.frontend.numba import pndindex, prange
from polyc.frontend.python.arrays.indexing import get_item, set_item
from polyc.frontend.python.arrays.layouts import is_c_ordered, strides_of
from polyc.frontend.python.control.sequences import sequence_item
from polyc.frontend.python.library.registry import handles, inlines
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import Array, Number, Series, describe, each_part, integer, parts, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.ir import Expr, build


@inlines(itertools.product)
def product(*sequences: Any, repeat: Any = 1) -> Any:
    return _combinations(tuple([_snapshot(items) for items in sequences]) * repeat)


def _snapshot(items: Any) -> Any:
    """`product` reads the numbers in its arguments before the first round."""
    return items.copy() if isinstance(items, np.ndarray) and items.ndim == 1 else items


def _combinations(sequences: Any) -> Iterator[Any]:
    if len(sequences) == 0:
        yield ()
    else:
        for i in sequences[0]:
            for rest in _combinations(sequences[1:]):
                yield (i, *rest)


@inlines(np.ndindex)
def ndindex(*shape: Any) -> Any:
    return _indices(shape, range)


@handles(pndindex)
def _pndindex(ws: Workspace, *shape: Any) -> Any:
    return ws.call(_indices, shape, prange if ws.trusts_prange else range)


def _indices(shape: Any, outermost: Any) -> Any:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    for extent in extents:
        if extent < 0:
            raise ValueError("negative dimensions are not allowed")
    return _combinations(tuple([(range if axis else outermost)(extent) for axis, extent in enumerate(extents)]))


@inlines(np.ndenumerate)
def ndenumerate(arr: Any) -> Iterator[Any]:
    array = np.asarray(arr)
    for index in np.ndindex(array.shape):
        yield index, array[index]


def _elements(array: Any) -> Iterator[Any]:
    for index in np.ndindex(array.shape):
        yield array[index]


@handles(np.nditer)
def _nditer(ws: Workspace, op: Any) -> Any:
    """NumPy goes in the order of memory, and gives read-only views with no axes."""
    arrays = op if isinstance(op, tuple) else (op,)
    for array in arrays:
        first = parts(array)[0]
        strides = strides_of(first) if isinstance(first, Array) and is_c_ordered(first) else None
        if strides is None or not first.c_order or not all(map(ws.holds, strides)):
            refuse("np.nditer is supported only on arrays in C order; use .flat, or np.ndenumerate")
    return ws.call(_views, tuple(each_part(array, lambda part: replace(part, writable=False)) for array in arrays))


def _views(arrays: Any) -> Iterator[Any]:
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    if 0 in shape:
        raise ValueError("Iteration of zero-sized operands is not enabled")
    for index in np.ndindex(shape):
        views = tuple([np.broadcast_to(array, shape)[(*index, ...)] for array in arrays])
        yield views if len(views) > 1 else views[0]


def zipped(before: Any, generator: Any, after: Any) -> Iterator[Any]:
    """`zip` of a generator between sequences. It is resumed only if those before it have an item."""
    position = 0
    if not _have_item(before, position):
        return
    first = _items_at(before, position)
    for item in generator:
        if not _have_item(after, position):
            return
        yield (*first, item, *_items_at(after, position))
        position += 1
        if not _have_item(before, position):
            return
        first = _items_at(before, position)


def _have_item(sequences: Any, position: Any) -> Any:
    return all(position < len(sequence) for sequence in sequences)


def _items_at(sequences: Any, position: Any) -> Any:
    return tuple([sequence[position] for sequence in sequences])


def enumerated(items: Any, count: Any) -> Iterator[Any]:
    for item in items:
        yield count, item
        count += 1


@dataclass(frozen=True, kw_only=True)
class Flat(Structure):
    """`array.flat`, whose one item is the array. One that `is_named` would remember how far it has been run."""

    is_named: bool = False

    def item(self, ws: Workspace, key: Any) -> Any:
        return get_item(ws, self.items[0], self._index(ws, key))

    def set_item(self, ws: Workspace, key: Any, value: Any) -> None:
        set_item(ws, self.items[0], self._index(ws, key), value)

    def length(self, ws: Workspace) -> Number:
        return integer(shapes.volume(self.items[0].shape))

    def iterated(self, ws: Workspace) -> Series:
        self._require_fresh()
        ws.shared.update(buffer for part in parts(self.items[0]) for buffer in getattr(part, "buffers", ()))
        return Series(build.ZERO, self.length(ws).expr, 1, lambda at: get_item(ws, self.items[0], self._unravel(at)))

    def looped(self, ws: Workspace) -> Any:
        self._require_fresh()
        return ws.call(_elements, self.items[0])

    def _require_fresh(self) -> None:
        if self.is_named:
            refuse("an iterator can be used only where it is made")

    def _index(self, ws: Workspace, key: Any) -> tuple[Number, ...]:
        if not isinstance(key, Number):
            refuse(f"{describe(key)} cannot be a subscript of .flat; use .ravel()")
        return self._unravel(sequence_item(ws, ws.call(range, self.length(ws)), key).expr)

    def _unravel(self, position: Expr) -> tuple[Number, ...]:
        shape, index = self.items[0].shape, list[Expr]()
        for extent in reversed(shape[1:]):
            divisor = build.maximum(extent, 1)
            position, index = position // divisor, [position % divisor, *index]
        return tuple(map(integer, [position, *index][: len(shape)]))
