"""Reading and assigning `array[key]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from polyc.frontend.arguments import WEAK_TYPES, element_type
from polyc.frontend.python.arrays.masks import compressed, mask_key, nonzero, selected
from polyc.frontend.python.arrays.ufuncs import broadcast_together
from polyc.frontend.python.scalars.conversions import as_type, cast, checked_cast, held, strong
from polyc.frontend.python.scalars.mixtures import check_operands, check_store
from polyc.frontend.python.scalars.ranges import countable, full_length
from polyc.frontend.python.state.draft import Branch
from polyc.frontend.python.state.hazards import memory_of
from polyc.frontend.python.state.values import (
    NUMERIC,
    Array,
    Complex,
    Container,
    Method,
    Number,
    Series,
    Shape,
    axis_vars,
    container_of,
    describe,
    dtype_of,
    each_part,
    from_parts,
    is_masked,
    is_scalar,
    parts,
    refuse,
    unnamed,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.ir import BOOL, INDEX, Const, DType, Expr, Guard, Load, Select, Status, build
from polyc.ir.analysis.bounds import value_range
from polyc.ir.traversal import is_pure


def get_item(ws: Workspace, value: Any, key: Any) -> Any:
    if container_of(value):
        return _sequence_item(ws, value, key)
    value = compressed(ws, value)
    if (mask := _whole_mask(ws, value, key)) is not None:
        return selected(ws, value, mask)
    access = _Access(ws, value, key)
    if access.is_element:
        return each_part(value, lambda part: Number(part.at(access.indices)))
    if access.is_gather:
        return each_part(value, lambda part: ws.define(access.shape, part.at(access.indices), c_order=access.c_order))
    return each_part(value, lambda part: part.view(access.shape, access.indices))


def set_item(ws: Workspace, array: Any, key: Any, value: Any) -> None:
    if container_of(array):
        value = _as_item(ws, array, key, value)
    array = compressed(ws, array)
    if (mask := _whole_mask(ws, array, key)) is not None:
        if is_masked(value) and parts(value)[0].key == mask_key(ws, mask):
            return assign(ws, array, each_part(value, lambda part: part.values), where=mask)
        if is_scalar(value):
            return assign(ws, array, value, where=mask, is_basic=False)
    access = _Access(ws, array, key)
    if access.is_element and isinstance(value, NUMERIC) and not is_scalar(value) and compressed(ws, value).shape:
        refuse(f"cannot store {describe(value)} in one element")
    target = each_part(array, lambda part: part.view(access.shape, access.indices))
    assign(ws, target, value, is_basic=not access.is_gather)


def _sequence_item(ws: Workspace, sequence: Array, key: Any) -> Any:
    """Of `bytes` and its like: a Python number, or for a slice a copy. Only a `memoryview` shares its memory."""
    item = get_item(ws, replace(sequence, container=None), key)
    if isinstance(item, Number):
        dtype = WEAK_TYPES[type(item.dtype.normalize(0))]
        return Number(item.expr if item.dtype is DType.UINT64 else cast(item.expr, dtype), weak=True)
    if not isinstance(key, slice):
        refuse(f"{describe(key)} cannot be a subscript of {describe(sequence)}")
    is_view = sequence.container in (bytes, memoryview)
    return replace(item if is_view else ws.copy_of(item), container=sequence.container)


def _as_item(ws: Workspace, sequence: Array, key: Any, value: Any) -> Any:
    """The value to store in a `bytearray` or its like, which takes no integer that it cannot hold."""
    if not isinstance(value, Number) or isinstance(key, slice):
        refuse(f"only one number at a time can be stored in {describe(sequence)}; use np.asarray")
    ws.guesses.require_exact(value)
    if not sequence.dtype.is_integer:
        return value
    if value.dtype.is_float:
        refuse(f"cannot store {describe(value)} in {describe(sequence)} of integers")
    status = Status.VALUE if sequence.container in (bytearray, memoryview) else Status.OVERFLOW
    return Number(checked_cast(ws, value.expr, sequence.dtype, status))


def assign(ws: Workspace, target: Any, value: Any, where: Array | None = None, is_basic: bool = True) -> None:
    """`target[...] = value`, as if the value were copied first; with `where`, only where that mask is true."""
    if not parts(target)[0].writable:
        ws.fail(Status.VALUE, "assignment destination is read-only")
    value = as_array(ws, value, dtype_of(target)) if isinstance(value, tuple | Container) else compressed(ws, value)
    if not isinstance(value, NUMERIC):
        refuse(f"cannot store {describe(value)} in an array")
    if isinstance(value, Complex) and dtype_of(target).kind not in "bc":
        refuse("cannot store complex numbers in a real array; take .real")
    dtype, shape = parts(target)[0].dtype, target.shape
    if isinstance(value, Number):
        check_store(ws, value, dtype)
    elif is_scalar(value):
        for part in parts(value):
            check_store(ws, part, dtype)
    if isinstance(value, Number) and is_basic and dtype.is_signed:
        value = Number(checked_cast(ws, value.expr, dtype))
    if isinstance(target, Complex):
        value = held(ws, value)
    value = _fitted(ws, value, shape)
    written = {memory_of(buffer) for part in parts(target) for buffer in part.buffers}
    elements = []
    for tensor, source in zip(as_type(ws, value, dtype_of(target)), parts(value) * 2):
        element = tensor.broadcast_at(axis_vars(len(shape)))
        overlaps = isinstance(source, Array) and not written.isdisjoint(map(memory_of, source.buffers))
        elements.append(ws.define(shape, element, "tmp").element if overlaps else element)
    condition = None if where is None else ws.copy_of(where).element
    for part, element in zip(parts(target), elements):
        _write(ws, part.element, element, shape, condition)


def as_array(ws: Workspace, value: Any, dtype: np.dtype | None = None) -> Any:
    """A new array of a scalar, a range, or nested tuples of scalars and arrays."""
    if isinstance(value, Container):
        return ws.call(Method(value, "__array__"), dtype)
    if isinstance(value, Series) and value.is_range:
        value, (axis,) = countable(ws, value), axis_vars(1)
        array = ws.define([full_length(ws, value)], value.item(value.counter(axis)).expr)
        return array if dtype is None else as_array(ws, array, dtype)
    cells, shape = _flattened(ws, held(ws, compressed(ws, value)))
    if dtype is None:
        check_operands(ws, tuple(item for _, item in cells), promotes=False)
    dtype = dtype or (np.result_type(*(dtype_of(strong(item)) for _, item in cells)) if cells else np.dtype(float))
    real, is_complex = element_type(dtype, "this array")
    result = from_parts([ws.allocate(real, shape) for _ in range(1 + is_complex)])
    for position, item in cells:
        rank = len(shape) - len(position)
        indices = (*map(build.index, position), *axis_vars(rank))
        assign(ws, each_part(result, lambda part: part.view(shape[len(position) :], indices)), item)  # noqa: B023
    return result


def subscript(ws: Workspace, position: Expr, extent: Expr, name: str) -> Expr:
    """A position as Python reads it: from the end if it is negative, and guarded unless it is sure to be in range."""
    general = build.python_subscript(position, extent, name, ws.location)
    if not isinstance(general, Guard):
        return general
    if not is_pure(position):
        low, high = value_range(position)
        if low < 0:
            return general
        return (
            position
            if ws.prover.proves(extent - 1 - int(high), ())
            else Guard(build.lt(position, extent), position, general.fault)
        )
    if ws.holds(position):
        index, inside = position, extent - 1 - position
    elif ws.holds(-position - 1):
        index = inside = position + extent
    elif ws.holds(position + extent) and ws.holds(extent - 1 - position):
        return general.value
    else:
        return general
    if ws.holds(inside):
        return index
    return Guard(build.le(0, inside), index, general.fault)


def slice_range(ws: Workspace, item: slice, extent: Expr) -> tuple[Expr, Expr, Expr]:
    """(start, step, count) of a slice of an axis. If the count is 0, the start may lie anywhere."""
    step = build.ONE if item.step is None else ws.size(item.step, "the step of a slice")
    is_forward = not ws.holds(-step - 1)
    if is_forward:
        ws.check(build.lt(0, step), Status.VALUE, "the step of a slice is zero, or is computed and negative")
    low, high = (build.ZERO, extent) if is_forward else (Const(-1), extent - 1)

    def bound(value: Any, default: Expr, from_below: bool) -> Expr:
        if value is None:
            return default
        given = ws.position(value, "a bound of a slice")
        position = ws.pure(given)
        if ws.holds(position):
            return position if from_below or ws.holds(high - position) else build.minimum(position, high)
        from_end = position + extent
        if from_below and not ws.holds(from_end - low):
            from_end = build.maximum(from_end, low)
        if ws.holds(-position - 1):
            return from_end
        clamped = build.select(
            build.lt(position, 0), from_end, position if from_below else build.minimum(position, high)
        )
        return clamped if is_pure(given) else ws.let("bound", clamped)

    start = bound(item.start, low if is_forward else high, from_below=is_forward)
    stop = bound(item.stop, high if is_forward else low, from_below=not is_forward)
    span, stride = (stop - start, step) if is_forward else (start - stop, -step)
    return start, step, (ws.not_negative(span) + stride - 1) // stride


class _Access:
    """Where each element of `array[key]` lies: at `indices`, which are expressions of the result's `axis_vars`."""

    def __init__(self, ws: Workspace, array: Any, key: Any) -> None:
        self._ws, self._extents = ws, array.shape
        self._name = parts(array)[0].buffers[0].label or "an array"
        key = unnamed(key)
        given = [self._item(item) for item in (key if type(key) is tuple else (key,))]
        items = self._spelled_out(given)
        gathers = [item for item in items if isinstance(item, Array)]
        self.is_gather = bool(gathers)
        self.is_element = len(given) == len(items) and all(isinstance(item, Number) for item in given)
        self.c_order = len(gathers) == len(items)
        common, gathers = broadcast_together(ws, gathers)
        # The axes of the index arrays replace them if they stand side by side, and otherwise come first.
        spots = [n for n, item in enumerate(given) if isinstance(item, Array | Number)]
        in_front = bool(gathers) and spots[-1] - spots[0] >= len(spots)
        shape = list(common if in_front else ())
        indices: list[Expr] = []
        block = 0 if in_front else None
        for item in items:
            if block is None and self.is_gather and isinstance(item, Array | Number):
                block = len(shape)
                shape += common
            if item is None:
                shape.append(build.ONE)
                continue
            extent = self._extents[len(indices)]
            if isinstance(item, slice):
                start, step, count = slice_range(ws, item, extent)
                shape.append(count)
                indices.append(start + step * axis_vars(len(shape))[-1])
            elif isinstance(item, Number):
                indices.append(self._scalar(item, extent))
            else:
                at = axis_vars((block or 0) + len(common))[block:]
                position = ws.lazy_of(ws.copy_of(gathers.pop(0))).broadcast_at(at)
                indices.append(subscript(ws, cast(position, INDEX), extent, self._name))
        self.shape: Shape = tuple(shape)
        self.indices: Sequence[Expr] = indices

    def _item(self, item: Any) -> Any:
        item = as_array(self._ws, item) if isinstance(item, tuple | Series | Container) else compressed(self._ws, item)
        if isinstance(item, Array) and not item.shape:
            item = Number(item.element)
        is_integral = isinstance(item, Array | Number) and item.dtype.is_integer
        is_mask = isinstance(item, Array) and item.dtype is BOOL
        if not (is_integral or is_mask or item is None or item is Ellipsis or isinstance(item, slice)):
            refuse(f"{describe(item)} cannot be a subscript")
        return item

    def _spelled_out(self, given: list[Any]) -> list[Any]:
        """One item for each axis, and None for each new one. Masks become arrays of indices."""
        widths = [len(x.shape) if _is_mask(x) else int(x is not None and x is not Ellipsis) for x in given]
        missing, ellipses = len(self._extents) - sum(widths), sum(item is Ellipsis for item in given)
        if missing < 0 or ellipses > 1:
            self._ws.fail(Status.INDEX, f"too many indices for {self._name}")
        items: list[Any] = []
        for item in given if ellipses else [*given, Ellipsis]:
            if _is_mask(item):
                axis = sum(earlier is not None for earlier in items)
                _check_mask(self._ws, item, self._extents[axis:])
                items += nonzero(self._ws, item)
            else:
                items += [slice(None)] * missing if item is Ellipsis else [item]
        return items

    def _scalar(self, item: Number, extent: Expr) -> Expr:
        ws = self._ws
        if self.is_element:
            return subscript(ws, ws.position(item), extent, self._name)
        index = subscript(ws, ws.size(item, "an index"), extent, self._name)
        if isinstance(index, Guard):
            ws.check(index.condition, Status.INDEX, index.fault.message)
            return index.value
        return index


def _is_mask(item: Any) -> TypeGuard[Array]:
    return isinstance(item, Array) and item.dtype is BOOL


def _check_mask(ws: Workspace, mask: Array, extents: Sequence[Expr]) -> None:
    for given, extent in zip(mask.shape, extents):
        ws.check(build.eq(given, extent), Status.INDEX, "a boolean index does not match the array's shape")


def _whole_mask(ws: Workspace, array: Any, key: Any) -> Array | None:
    if not _is_mask(key) or not key.shape or len(key.shape) != len(array.shape):
        return None
    _check_mask(ws, key, array.shape)
    return replace(key, shape=array.shape)


def _fitted(ws: Workspace, value: Any, shape: Shape) -> Any:
    """The value, ready to be broadcast to the shape. Leading extents of 1 may be dropped."""
    extra = len(value.shape) - len(shape)
    message = f"cannot assign shape {shapes.describe(value.shape)} to shape {shapes.describe(shape)}"
    if extra > 0:
        for extent in value.shape[:extra]:
            ws.same(extent, build.ONE, message)
        indices = (*[build.ZERO] * extra, *axis_vars(len(shape)))
        value = each_part(value, lambda part: part.view(part.shape[extra:], indices))
    for given, extent in zip(reversed(value.shape), reversed(shape)):
        if extent == build.ONE:
            ws.same(given, extent, message)
    return broadcast_together(ws, [value], shape)[1][0]


def _write(ws: Workspace, place: Expr, value: Expr, shape: Shape, condition: Expr | None) -> None:
    if isinstance(place, Select):
        arms = []
        for arm in (place.then, place.otherwise):
            with ws.inside([]) as items:
                _write(ws, arm, value, shape, condition)
            arms.append(items)
        ws.emit(Branch(ws.location, place.condition, *arms))
    else:
        assert isinstance(place, Load)
        ws.write(place, value if condition is None else build.where(condition, value, place), shape)


def _flattened(ws: Workspace, value: Any) -> tuple[list[tuple[tuple[int, ...], Any]], Shape]:
    """The scalars and arrays in nested tuples, each with its position, and the shape of the whole."""
    value = as_array(ws, value) if isinstance(value, Container) else value
    if isinstance(value, NUMERIC):
        return [((), value)], value.shape  # type: ignore[union-attr]
    if not isinstance(value, tuple):
        refuse(f"cannot make an array of {describe(value)}")
    rows = [_flattened(ws, item) for item in value]
    shape = rows[0][1] if rows else ()
    for _, other in rows[1:]:
        if len(other) != len(shape):
            ws.fail(Status.SHAPE, "the items of an array differ in shape")
        shape = tuple(ws.same(a, b, "the items of an array differ in shape") for a, b in zip(shape, other))
    cells = [((number, *position), item) for number, (row, _) in enumerate(rows) for position, item in row]
    return cells, (Const(len(value)), *shape)
