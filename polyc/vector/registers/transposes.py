"""Vectors whose lanes lie in different rows, while the loop walks along those rows. Such a vector is a column.

Several iterations then cover a block of memory that can be moved a row at a time, and transposed in registers. A row of
the block is 128 bits long: every vector unit interleaves quickly within that width, and some only within it.
"""

from __future__ import annotations

from dataclasses import dataclass

from polyc.ir import Expr, For, Load, Shuffle, build
from polyc.source import Location
from polyc.vector.analysis.effects import Region
from polyc.vector.analysis.places import Place, apart
from polyc.vector.registers.traces import Read, Registers, Step, Write, assign, touched, written

_ROW_BYTES = 16


@dataclass(frozen=True)
class Columns:
    """The steps, by position, that may move `length` columns at a time if the `conditions` hold."""

    steps: dict[int, Read | Write]
    length: int
    conditions: set[Expr]


def find_columns(loop: For, steps: list[Step], reach: int | None = None) -> Columns:
    """Those that may be done up to `reach` iterations early, if reads, or late, if writes. The default is one block."""
    found = {
        at: step for at, step in enumerate(steps) if isinstance(step, Read | Write) and _is_column(step.place, loop)
    }
    length = min((min(s.place.lanes, _ROW_BYTES // s.place.buffer.dtype.size) for s in found.values()), default=1)
    region = Region(loop)
    needs = {at: _conditions_to_move(loop, steps, at, reach or length, region) for at in found}
    found = {at: step for at, step in found.items() if build.FALSE not in needs[at]}
    return Columns(found, length, {condition for at in found for condition in needs[at]})


def _is_column(place: Place, loop: For) -> bool:
    is_regular = place.lanes & (place.lanes - 1) == 0 and build.ONE in build.strides(place.buffer)
    return place.exact and place.is_strided and is_regular and place.velocity(loop) in (1, -1)


def _conditions_to_move(loop: For, steps: list[Step], at: int, reach: int, region: Region) -> set[Expr]:
    """What must hold for a read to go before earlier stores, or a write after later accesses."""
    step, conditions = steps[at], set()
    assert isinstance(step, Read | Write)
    sign, conflicts = (-1, written) if isinstance(step, Read) else (1, touched)
    way, trips = sign * (step.place.velocity(loop) or 0), (loop.stop - loop.start) * loop.step
    for position, other in enumerate(steps):
        nearest = 0 if (position - at) * sign > 0 else 1
        for place in conflicts(other):
            conditions.add(apart(step.place, place, region, range(way * nearest, way * reach, way), trips))
    return conditions


class Block:
    """The columns of `length` iterations. Before transposing, vector v holds rows v, v + length, ... end to end."""

    def __init__(self, loop: For, first: Place, length: int, registers: Registers) -> None:
        self._direction = first.velocity(loop) or 1
        self._corner = first if self._direction == 1 else first.later(loop, length - 1)
        self._length, self._registers = length, registers
        self._location: Location = loop.location

    def load(self, steps: list[Step]) -> list[Load]:
        """Add the steps that load the block. Returns the registers that then hold each iteration's column."""
        lanes = self._corner.lanes
        rows = [self._row(row).load() for row in range(lanes)]
        joined = [Shuffle(tuple(rows[first :: self._length]), tuple(range(lanes))) for first in range(self._length)]
        return self._transposed([self._keep(vector, steps) for vector in joined], steps)[:: self._direction]

    def store(self, columns: list[Load], steps: list[Step]) -> None:
        """Add the steps that store each iteration's column."""
        vectors = self._transposed(columns[:: self._direction], steps)
        for row in range(self._corner.lanes):
            group, first = divmod(row, self._length)
            value = Shuffle((vectors[first],), tuple(range(group * self._length, (group + 1) * self._length)))
            steps.append(self._row(row).store(value, self._location))

    def _row(self, row: int) -> Place:
        """As for any vector, only the offset of its subscripts counts, and not each by itself."""
        corner = self._corner
        axis = build.strides(corner.buffer).index(build.ONE)
        indices = tuple(index + corner.step * row if at == axis else index for at, index in enumerate(corner.indices))
        return Place(corner.buffer, indices, build.ONE, self._length, True)

    def _transposed(self, vectors: list[Load], steps: list[Step]) -> list[Load]:
        """Interleaving the first half of n vectors with the second, log2(n) times over, transposes them."""
        lanes, length, half = self._corner.lanes, self._length, self._length // 2
        picks = [
            tuple(l - l % length + l % length // 2 + upper * half + l % 2 * lanes for l in range(lanes))
            for upper in (0, 1)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:])
            vectors = [self._keep(Shuffle(pair, pick), steps) for pair in pairs for pick in picks]
        return vectors

    def _keep(self, value: Expr, steps: list[Step]) -> Load:
        register = self._registers.new(value.dtype, value.lanes)
        steps.append(assign(register, value, self._location))
        return register
