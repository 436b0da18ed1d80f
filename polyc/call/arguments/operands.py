"""The values of a call, and the memory behind them."""

from __future__ import annotations

from array import ArrayType
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from mmap import mmap
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from polyc.call.arguments import unpacking
from polyc.errors import UnsupportedError
from polyc.frontend.arguments import WEAK_TYPES, Handle, Items, container_of, container_type, describe, map_leaves
from polyc.frontend.generators import GENERATOR_TYPES
from polyc.frontend.interface import Argument, ArrayArgument, Path
from polyc.frontend.structures import with_parts
from polyc.ir import INDEX

#: Other subclasses change what indexing and arithmetic mean.
ARRAY_TYPES = (np.ndarray, np.memmap, Items, Handle)

#: Deciding exactly whether two strided arrays meet is NP-complete. Past this effort, they are taken to.
_OVERLAP_EFFORT = 10_000


def as_operands(values: Sequence[Any], names: Sequence[str]) -> tuple[Any, ...]:
    """The values, with every buffer or DLPack object replaced by the array that views its memory."""
    return tuple(map(_as_operand, values, names))


def _as_operand(value: Any, name: str) -> Any:
    kind = type(value)
    if kind is int and not INDEX.limits[0] <= value <= INDEX.limits[1]:
        raise OverflowError(f"{name} does not fit in 64 bits")
    if isinstance(value, np.ndarray | np.void) and unpacking.is_record(value):
        return unpacking.unpacked_record(value, name, _as_operand)
    if kind in ARRAY_TYPES or kind in WEAK_TYPES or isinstance(value, np.generic | type) or container_type(kind):
        return value
    if kind in GENERATOR_TYPES:
        return Handle.to(value)
    if isinstance(value, np.ndarray):
        raise UnsupportedError(
            f"{name} is a {kind.__name__}, whose operations differ from an ndarray's; pass np.asarray({name})"
        )
    if isinstance(value, tuple):
        items = tuple(_as_operand(item, f"{name}[{position}]") for position, item in enumerate(value))
        return value if all(new is old for new, old in zip(items, value)) else with_parts(value, items)
    if unpacking.is_labelled(value):
        return unpacking.unpacked_labelled(value, name)
    try:
        if isinstance(value, bytes | bytearray | ArrayType | memoryview | mmap):
            return Items.of(np.asarray(memoryview(value)), kind)
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(memoryview(value))
    except TypeError:
        return unpacking.unpacked_instance(value, name, _as_operand) if unpacking.is_instance(value) else value
    except (BufferError, RuntimeError, ValueError) as error:
        raise UnsupportedError(f"{name} cannot be seen as an array in this process's memory: {error}") from None


def arrays_in(values: Sequence[Any], prefix: Path = ()) -> Iterator[tuple[Path, np.ndarray]]:
    for position, value in enumerate(values):
        if isinstance(value, tuple):
            yield from arrays_in(value, (*prefix, position))
        elif isinstance(value, np.ndarray):
            yield (*prefix, position), value


def with_arrays(values: Sequence[Any], arrays: Mapping[Path, np.ndarray], prefix: Path = ()) -> tuple[Any, ...]:
    """The values with other arrays at some paths."""
    return tuple(
        with_parts(value, with_arrays(value, arrays, (*prefix, position)))
        if isinstance(value, tuple)
        else arrays.get((*prefix, position), value)
        for position, value in enumerate(values)
    )


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def view_of(base: np.ndarray, start: int, shape: tuple, strides: tuple, dtype: np.dtype) -> np.ndarray:
    """The part of the array's memory from the address `start` on."""
    return np.asarray(_Window(base, start, shape, strides, dtype.itemsize)).view(dtype)


class _Window:
    """Any strided part of an array's memory, in the form that NumPy makes a view of. It keeps the array alive."""

    def __init__(self, base: np.ndarray, start: int, shape: tuple, strides: tuple, itemsize: int) -> None:
        self.base = base
        data = (start, not base.flags.writeable)
        self.__array_interface__ = dict(version=3, data=data, shape=shape, strides=strides, typestr=f"V{itemsize}")


def overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """May they share an element? Interleaved views, such as two columns of a matrix, do not."""
    return np.may_share_memory(first, second, _OVERLAP_EFFORT)  # type: ignore[arg-type]


def any_overlap(firsts: Sequence[np.ndarray], seconds: Sequence[np.ndarray]) -> bool:
    """May one of the first share an element with one of the second?"""
    if not firsts or not seconds:
        return False
    lows, highs = np.array([byte_bounds(array) for array in firsts]).T
    for second in seconds:
        low, high = byte_bounds(second)
        if any(overlap(firsts[number], second) for number in np.flatnonzero((lows < high) & (low < highs)).tolist()):
            return True
    return False


def same_elements(first: np.ndarray, second: np.ndarray) -> bool:
    return first is second or first.__array_interface__ == second.__array_interface__


def overlap_groups(arrays: Mapping[Path, np.ndarray]) -> list[list[Path]]:
    """The paths, split into the smallest groups that share no memory with one another."""
    groups = {path: [path] for path in arrays}
    for first, second in combinations(arrays, 2):
        if groups[first] is not groups[second] and overlap(arrays[first], arrays[second]):
            merged = sorted(groups[first] + groups[second])
            groups.update(dict.fromkeys(merged, merged))
    return [group for path, group in groups.items() if path == group[0]]


def describe_call(values: Sequence[Any], names: Sequence[str]) -> tuple[Argument, ...]:
    """The descriptions of operands, taken to be apart in memory. An unaligned array is passed as a copy in C order."""
    unaligned = {path for path, array in arrays_in(values) if not array.flags.aligned}
    described = [describe(value, name) for value, name in zip(values, names)]
    return map_leaves(described, lambda path, leaf: replace(leaf, layout="C") if path in unaligned else leaf)


def mark_overlaps(arguments: Sequence[Argument], values: Sequence[Any]) -> tuple[Argument, ...]:
    """The descriptions, with the ways in which these values share memory."""
    arrays = dict(arrays_in(values))
    marks: dict[Path, dict[str, Any]] = {}
    for number, group in enumerate(overlap_groups(arrays)):
        firsts = {path: next(first for first in group if same_elements(arrays[first], arrays[path])) for path in group}
        name = f"memory{number}" if len(set(firsts.values())) > 1 else None
        marks |= {
            path: {"overlap": name, "same_as": None if first == path else first} for path, first in firsts.items()
        }
    return map_leaves(
        arguments, lambda path, leaf: replace(leaf, **marks[path]) if isinstance(leaf, ArrayArgument) else leaf
    )


def copy_operands(values: Sequence[Any]) -> tuple[Any, ...]:
    """Copies with the same strides, alignment, writability and overlaps, also of what containers hold.

    A handle gives way to its object.
    """
    values = _with_copies(tuple(values), {})  # A typed list would make a new object each time an item is read.
    arrays: dict[Path, np.ndarray] = {(number,): array for number, array in enumerate(_all_arrays(values))}
    copies: dict[int, np.ndarray] = {}
    for group in overlap_groups(arrays):
        bounds = [byte_bounds(arrays[path]) for path in group]
        low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
        memory = np.empty(max(high - low, 0) + 64, np.uint8)
        origin = (low - address(memory)) % 64 - low
        for array in (arrays[path] for path in group):
            copy = np.ndarray(array.shape, array.dtype, memory, origin + address(array), array.strides)
            copy[...] = array
            copy.flags.writeable = array.flags.writeable
            container = container_of(array)
            copies[id(array)] = Items.of(copy, container) if container else copy
    copies |= {id(array): array.owner for array in arrays.values() if isinstance(array, Handle)}
    return tuple(unpacking.with_new_sources(_with_copies(value, copies), _as_operand) for value in values)


def _all_arrays(values: Iterable[Any]) -> Iterator[np.ndarray]:
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif (kind := container_type(type(value))) or isinstance(value, tuple):
            yield from _all_arrays(value.values() if kind is dict else value)


def _with_copies(value: Any, copies: dict[int, Any]) -> Any:
    """`copies` has those of the arrays, by the identity of the originals, and gains those of the containers."""
    kind = container_type(type(value))
    if isinstance(value, tuple):
        return with_parts(value, (_with_copies(item, copies) for item in value))
    if kind and id(value) not in copies:
        copies[id(value)] = kind(_with_copies(item, copies) for item in (value.items() if kind is dict else value))
    return copies.get(id(value), value)
