"""The checks that an exported function makes of its arguments, before it writes anything.

They are the preconditions of any call, and before those what a NumPy array has by construction: sizes that are
neither negative nor huge, and a real address.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyc.call import preconditions
from polyc.call.footprints import PassedArray
from polyc.export.interface import Parameter, Routine
from polyc.ir import BOOL, Buffer, Check, DType, Expr, Fault, Status, build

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
    """The assumptions are not among these: they choose between the routine's calls."""
    arrays = [_passed(array, position) for position, array in enumerate(_arrays(routine))]
    valid = [a.is_empty | (build.ne(a.address, 0) & build.eq(a.address % a.itemsize, 0)) for a in arrays]
    checks = _checks(valid, Fault(Status.VALUE, "a pointer is null or not aligned"))
    conditions = [*preconditions.of_call(arrays, aliases={}, assumptions=())]
    for array in arrays:
        if array.is_written:
            conditions += preconditions.of_writing(array, routine.name)
    return checks + [Check(each.condition, each.fault) for each in conditions if each.condition != build.TRUE]


def _passed(array: Parameter, position: int) -> PassedArray:
    """C passes an address alone, so the array has the shape and strides of its buffer."""
    buffer = _buffer(array)
    row_axis = None
    if buffer.strides and len(array.axes) > 1 and not array.is_complex:
        row_axis = len(array.axes) - 1 if array.is_column_major else 0
    return PassedArray(
        array.name,
        (position,),
        buffer,
        is_written=array.is_written,
        itemsize=buffer.dtype.size,
        identity=array.var,
        address=array.var,
        shape=buffer.shape,
        strides=tuple(stride * buffer.dtype.size for stride in build.strides(buffer)),
        is_empty=build.any_of(build.le(extent, 0) for extent in buffer.shape),
        in_c_order=build.const(buffer.strides is None, BOOL),
        row_axis=row_axis,
    )


def _checks(conditions: list[Expr], fault: Fault) -> list[Check]:
    return [Check(condition, fault) for condition in dict.fromkeys(conditions) if condition != build.TRUE]


def _arrays(routine: Routine) -> Iterator[Parameter]:
    return (parameter for parameter in routine.parameters if isinstance(parameter.subject, Buffer))


def _buffer(array: Parameter) -> Buffer:
    assert isinstance(array.subject, Buffer)
    return array.subject


def _fits_in_memory(array: Parameter) -> Expr:
    """In floating point, where a product of sizes cannot wrap."""
    buffer = _buffer(array)
    extents = [build.cast(extent, DType.FLOAT64) for extent in buffer.shape]
    volume: Expr = build.const(buffer.dtype.size, DType.FLOAT64)
    for extent in extents:
        volume *= extent
    reaches = [n * build.op("abs", build.cast(s, DType.FLOAT64)) for n, s in zip(extents, buffer.strides or ())]
    return build.all_of(build.lt(size, _MOST_BYTES) for size in (volume, *reaches))
