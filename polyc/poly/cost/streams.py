"""What a statement reads and writes, in terms of its loops."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd

import numpy as np

from polyc.ir import Buffer, Expr, Load, Var
from polyc.ir.algebra import linear
from polyc.ir.traversal import substitute
from polyc.poly.cost.geometry import Geometry
from polyc.poly.cost.sizes import slopes, typical_shape, typical_strides
from polyc.poly.model.scop import Access, Scop, is_private_axis

LINE = 64
PAGE = 4096


@dataclass(frozen=True, eq=False)
class Stream:
    """Accesses to one buffer that differ by constants alone, as those of a stencil do.

    A subscript is `slopes[axis] · counters + offsets[access, axis]`, within `limits[axis]`; for a `hidden` axis it
    may be anything within them. `steps` is the distance in elements between consecutive iterations of each loop.
    """

    buffer: Buffer
    key: Hashable
    loads: tuple[Load, ...]
    writes: bool
    slopes: np.ndarray
    offsets: np.ndarray
    limits: np.ndarray
    hidden: np.ndarray
    strides: np.ndarray
    steps: tuple[float, ...]
    varies: tuple[bool, ...]

    @cached_property
    def pattern(self) -> Hashable:
        """Equal for streams that move alike, whichever array they are in and wherever they start."""
        arrays = self.slopes, self.offsets - self.offsets[0], self.limits, self.hidden, self.strides
        layout = self.buffer.dtype.size, self.buffer.shape, len(self.offsets)
        return layout, self.steps, *(array.tobytes() for array in arrays)

    def distinct_loads(self, copies: dict[int, int]) -> int:
        """The different elements that unrolled copies of some loops read."""
        return len(self._cells(self.offsets[: len(self.loads)], copies))

    def row_starts(self, copies: dict[int, int]) -> set[int]:
        """The distances in bytes between the rows that unrolled copies of some loops touch."""
        rows = {cell[:-1] for cell in self._cells(self.offsets - self.offsets[0], copies)}
        return {int(np.dot(row, self.strides[:-1])) * self.buffer.dtype.size for row in rows}

    def _cells(self, offsets: np.ndarray, copies: dict[int, int]) -> set[tuple[float, ...]]:
        cells = {tuple(offset) for offset in offsets}
        for depth, count in copies.items():
            cells = {tuple(cell + copy * self.slopes[:, depth]) for cell in cells for copy in range(count)}
        return cells


@dataclass(frozen=True, eq=False)
class Footprint:
    """By depth, for one run of that loop: the `elements` touched, and the `bytes` of the lines that hold them.

    Those lie in contiguous runs of `run_bytes`. They take up more `room` in a cache if they favour some of its sets.
    """

    elements: np.ndarray
    bytes: np.ndarray
    scope: np.ndarray
    run_bytes: np.ndarray


def streams(scop: Scop, shape: Geometry) -> tuple[Stream, ...]:
    statement = shape.placement.statement
    if ("streams", shape) not in statement.memo:
        groups: dict[Hashable, list[tuple[Access, tuple[Expr, ...]]]] = {}
        for access in sorted(statement.accesses, key=lambda access: access.writes):
            indices = substitute(access.indices, shape.placement.solution)
            key: Hashable = (access.buffer.name, tuple(frozenset(linear(index).terms.items()) for index in indices))
            groups.setdefault(key, []).append((access, indices))
        statement.memo["streams", shape] = tuple(_stream(scop, shape, key, group) for key, group in groups.items())
    return statement.memo["streams", shape]


def footprint(stream: Stream, shape: Geometry, blocks: tuple[int, ...] | None = None) -> Footprint:
    """`blocks` are the iterations of each loop that run in lock step, and so are all present in the loops inside."""
    blocks = blocks or (1,) * len(stream.steps)
    key = stream.pattern, blocks
    if key not in shape.memo:
        shape.memo[key] = _footprint(stream, shape, np.array(blocks))
    return shape.memo[key]


def _stream(scop: Scop, shape: Geometry, key: Hashable, group: Sequence[tuple[Access, tuple[Expr, ...]]]) -> Stream:
    access, indices = group[0]
    buffer, counters = access.buffer, shape.placement.counters
    local, overall = (_matrix(indices, counters, local) for local in (True, False))
    strides = np.abs(np.array(typical_strides(buffer, scop), dtype=float))
    private = [axis for axis, extent in enumerate(buffer.shape) if is_private_axis(extent)]
    strides[sorted(private, key=lambda axis: shape.placement.innermost(access.indices[axis]))] = strides[private]
    offsets = np.array([[linear(index).constant for index in each] for _, each in group], dtype=float)
    limits = np.array([_limit(scop, buffer, axis, index, access) for axis, index in enumerate(indices)], dtype=float)
    hidden = np.array([any(var in access.hidden for var in slopes(index, False)) for index in indices], dtype=bool)
    loads = tuple(Load(member.buffer, member.indices) for member, _ in group if not member.writes)
    steps, varies = tuple(np.abs(strides @ local).tolist()), tuple((np.abs(overall).sum(axis=0) > 0).tolist())
    return Stream(buffer, key, loads, group[-1][0].writes, overall, offsets, limits, hidden, strides, steps, varies)


def _footprint(stream: Stream, shape: Geometry, blocks: np.ndarray) -> Footprint:
    size, depths = stream.buffer.dtype.size, len(blocks) + 1
    if not stream.buffer.shape:
        return Footprint(np.ones(depths), *np.zeros((3, depths)))
    steps, varies, halos = np.array(stream.steps), np.array(stream.varies, dtype=bool), np.ptp(stream.offsets, axis=0)
    together = np.tri(depths, depths - 1, -1) * (blocks - 1)
    counts = np.ptp(shape.corners, axis=1) + together + 1
    spans = np.ptp(shape.corners @ stream.slopes.T, axis=1) + together @ np.abs(stream.slopes.T) + 1 + halos
    spans = np.where(stream.hidden, stream.limits, np.minimum(spans, stream.limits))
    box = np.prod(spans, axis=1)
    reached = np.prod(np.where(varies, counts, 1), axis=1) * len(stream.offsets)
    elements = box if stream.hidden.any() else np.minimum(box, reached)
    run = _contiguous(spans, stream.strides)
    if not stream.hidden.any():  # A flattened or sparsely read array shows its gaps only in the loops' steps.
        near = np.where(varies & (steps * size < LINE), counts * np.maximum(steps, 1), 1)
        gapped = (varies & (steps * size >= LINE) & (counts > 1)).any(axis=1) & (elements < 0.5 * box)
        run = np.where(gapped, np.minimum(run, np.prod(near, axis=1) + halos[-1]), run)
    rows = np.maximum(np.minimum(box / run, elements * min(steps[varies & (steps > 0)], default=1.0) / run), 1)
    rows = np.minimum(rows, elements)
    touched = rows * (run * size + LINE - size)
    pitches = [int(step) * size for step in (*stream.strides, *steps) if step * size >= LINE]
    is_padded = any(map(is_private_axis, stream.buffer.shape))
    crowded = rows * gcd(min(pitches, default=LINE), LINE if is_padded else PAGE)
    return Footprint(elements, touched, np.where(rows > 6, np.maximum(touched, crowded), touched), run * size)


def _matrix(indices: tuple[Expr, ...], counters: tuple[Var, ...], local: bool) -> np.ndarray:
    rows = [[slope.get(counter, 0) for counter in counters] for slope in (slopes(index, local) for index in indices)]
    return np.array(rows, dtype=float).reshape(len(indices), len(counters))


def _limit(scop: Scop, buffer: Buffer, axis: int, index: Expr, access: Access) -> float:
    """A plain subscript is bounded by its loops. Any other is known only to stay within the array."""
    if ring := scop.ring_size(buffer, axis):
        return ring
    is_plain = all(isinstance(atom, Var) and atom not in access.hidden for atom in linear(index).terms)
    return np.inf if is_plain else min(typical_shape(buffer, scop)[axis], 1 << 20)


def _contiguous(spans: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """The elements in one contiguous run: an axis joins it while the run so far nearly reaches its stride."""
    run = np.ones(len(spans))
    for axis in np.argsort(strides, kind="stable"):
        run = np.where(strides[axis] <= run * 1.05 + 2, run + (spans[:, axis] - 1) * strides[axis], run)
    return run
