"""The checks that an exported function makes of its arguments, before it writes anything."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from polyc.export.interface import Parameter, Routine
from polyc.ir import Buffer, Check, DType, Expr, Fault, Status, build

#: No array is this large, and a few such sizes can be added without overflow.
_MOST_BYTES = 2.0**56


def size_checks(routine: Routine) -> list[Check]:
    """A returned array whose extent would be negative is empty."""
    sizes: list[Expr] = [parameter.var for parameter in routine.parameters if parameter.role == "size"]
    sizes += [extent for array in _arrays(routine) if array.role == "array" for extent, _ in array.axes]
    return [*_checks([build.le(0, size) for size in sizes], Fault(Status.SHAPE, "a size is negative")), *routine.checks]


def magnitude_checks(routine: Routine) -> list[Check]:
    small = [build.lt(parameter.var, int(_MOST_BYTES)) for parameter in routine.parameters if parameter.role == "size"]
    return _checks([*small, *map(_fits_in_memory, _arrays(routine))], Fault(Status.SHAPE, "an array is too large"))


def pointer_checks(routine: Routine) -> list[Check]:
    arrays = list(_arrays(routine))
    pairs = [(a, b) for a, b in combinations(arrays, 2) if (a.is_written or b.is_written) and not _may_overlap(a, b)]
    valid = [_is_empty(a) | (build.ne(a.var, 0) & build.eq(a.var % a.dtype.size, 0)) for a in arrays]
    return [
        *_checks(valid, Fault(Status.VALUE, "a pointer is null or not aligned")),
        *_checks([_are_apart(*pair) for pair in pairs], Fault(Status.VALUE, "arrays overlap")),
    ]


def _checks(conditions: list[Expr], fault: Fault) -> list[Check]:
    return [Check(condition, fault) for condition in dict.fromkeys(conditions) if condition != build.TRUE]


def _arrays(routine: Routine) -> Iterator[Parameter]:
    return (parameter for parameter in routine.parameters if isinstance(parameter.subject, Buffer))


def _buffer(array: Parameter) -> Buffer:
    assert isinstance(array.subject, Buffer)
    return array.subject


def _may_overlap(first: Parameter, second: Parameter) -> bool:
    return _buffer(first).overlap is not None and _buffer(first).overlap == _buffer(second).overlap


def _is_empty(array: Parameter) -> Expr:
    return build.any_of(build.le(extent, 0) for extent in _buffer(array).shape)


def _fits_in_memory(array: Parameter) -> Expr:
    """In floating point, where a product of sizes cannot wrap."""
    buffer = _buffer(array)
    extents = [build.cast(extent, DType.FLOAT64) for extent in buffer.shape]
    volume: Expr = build.const(buffer.dtype.size, DType.FLOAT64)
    for extent in extents:
        volume *= extent
    reaches = [n * build.op("abs", build.cast(s, DType.FLOAT64)) for n, s in zip(extents, buffer.strides or ())]
    return build.all_of(build.lt(size, _MOST_BYTES) for size in (volume, *reaches))


def _span(array: Parameter, axes: slice = slice(None)) -> tuple[Expr, Expr]:
    """The least offset along some axes, and one past the greatest, in bytes."""
    buffer = _buffer(array)
    reaches = [(extent - 1) * stride for extent, stride in zip(buffer.shape, build.strides(buffer))][axes]
    if buffer.strides is None:
        return build.ZERO, (sum(reaches, build.ZERO) + 1) * buffer.dtype.size
    low = sum((build.minimum(reach, 0) for reach in reaches), build.ZERO)
    high = sum((build.maximum(reach, 0) for reach in reaches), build.ZERO)
    return low * buffer.dtype.size, (high + 1) * buffer.dtype.size


def _are_apart(first: Parameter, second: Parameter) -> Expr:
    (a_start, a_stop), (b_start, b_stop) = ([x.var + end for end in _span(x)] for x in (first, second))
    apart = _is_empty(first) | _is_empty(second) | build.le(a_stop, b_start) | build.le(b_stop, a_start)
    if not all(_buffer(x).strides and len(x.axes) > 1 and not x.is_complex for x in (first, second)):
        return apart
    # Two blocks of one matrix: their rows repeat at the same pitch, and never meet within it.
    (a_pitch, a_width), (b_pitch, b_width) = map(_rows, (first, second))
    distance = (b_start - a_start) % a_pitch
    return apart | (build.eq(a_pitch, b_pitch) & build.le(a_width, distance) & build.le(distance + b_width, a_pitch))


def _rows(array: Parameter) -> tuple[Expr, Expr]:
    """The bytes from one row to the next, and the bytes that one row spans."""
    outermost, inner = (-1, slice(-1)) if array.is_column_major else (0, slice(1, None))
    low, high = _span(array, inner)
    return build.op("abs", array.axes[outermost][1]) * array.dtype.size, high - low
