"""The arguments of a case, laid against pages that may not be touched."""

from __future__ import annotations

import ctypes
import mmap
from typing import NamedTuple

import numpy as np

from polyc.fuzz.cases import Array, Case

_PROT_NONE = 0


class Memory(NamedTuple):
    """`blocks` has all the memory behind `arrays`, the gaps between their elements included, by the owner's name."""

    arrays: dict[str, np.ndarray]
    blocks: dict[str, np.ndarray]


def allocate(case: Case) -> Memory:
    """The same values each time. A block ends at a guard page if the seed is even, and starts at one if it is odd."""
    memory = Memory({}, {})
    for owner in (array for array in case.arrays if array.shares is None):
        users = [array for array in case.arrays if owner.name in (array.name, array.shares)]
        count = max(array.shift + _geometry(case, array)[2] for array in users)
        block = memory.blocks[owner.name] = guarded(count, np.dtype(owner.dtype), at_end=case.seed % 2 == 0)
        block[:] = _values(case, owner, count)
        for array in users:
            strides, origin, _ = _geometry(case, array)
            offset, steps = (array.shift + origin) * block.itemsize, [step * block.itemsize for step in strides]
            memory.arrays[array.name] = np.ndarray(case.shape(array), block.dtype, block, offset, steps)
    return Memory({array.name: memory.arrays[array.name] for array in case.arrays}, memory.blocks)


def guarded(count: int, dtype: np.dtype, at_end: bool) -> np.ndarray:
    """A vector between two guard pages, and touching one of them."""
    size, page = count * dtype.itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    pages = np.frombuffer(mmap.mmap(-1, inner + 2 * page, mmap.MAP_PRIVATE), np.uint8)
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    for guard in (0, page + inner):
        if protect(ctypes.c_void_p(pages.ctypes.data + guard), ctypes.c_size_t(page), _PROT_NONE):
            raise OSError(ctypes.get_errno(), "cannot protect a guard page")
    return np.ndarray(count, dtype, pages, page + (inner - size) * at_end)


def _geometry(case: Case, array: Array) -> tuple[list[int], int, int]:
    """In elements: the strides, the place of the first element, and the whole span."""
    shape = case.shape(array)
    strides = [0] * len(shape)
    step = 2 if array.layout == "stepped" else 1
    for axis in range(len(shape))[:: 1 if array.layout == "F" else -1]:
        strides[axis] = step
        step *= shape[axis] + 3 * (array.layout == "padded")
    span = sum((extent - 1) * stride for extent, stride in zip(shape, strides)) + 1 if all(shape) else 0
    return (
        ([-stride for stride in strides], max(span - 1, 0), span) if array.layout == "reversed" else (strides, 0, span)
    )


def _values(case: Case, array: Array, count: int) -> np.ndarray:
    generator = np.random.default_rng([case.seed, int(array.name[1:])])
    if array.index:
        size = case.size(array.index)
        positions = generator.integers(-size if array.values == "extreme" else 0, max(1, size), count)
        return np.sort(positions) if array.values == "ascending" else positions
    if array.values == "extreme":
        return _extreme_values(generator, np.dtype(array.dtype), count)
    if not array.dtype.startswith("float"):
        return generator.integers(0, 10, count)
    return generator.integers(-3, 13, count) * case.grid if case.grid else generator.uniform(0.05, 1, count)


def _extreme_values(generator: np.random.Generator, dtype: np.dtype, count: int) -> np.ndarray:
    """Values of both signs with many ties, among which the extreme ones are absent, rare or common."""
    values: np.ndarray
    if dtype.kind == "f":
        values, extremes = generator.integers(-40, 41, count) / 16, [np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        limits = np.iinfo(dtype)
        values, extremes = (
            generator.integers(max(limits.min, -300), min(limits.max, 300), count),
            [limits.min, limits.max],
        )
    is_extreme = generator.random(count) < generator.choice([0, 0.01, 0.1, 0.6])
    return np.where(is_extreme, generator.choice(extremes, count), values)
