"""Vectors whose lanes lie in different rows, while the loop walks along those rows.

Several iterations then cover a block of memory that can be moved a row at a time, and transposed in registers. A row of
the block is 128 bits long: every vector unit interleaves quickly within that width, and some only within it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from polyc.ir import Expr, For, Load, Shuffle, Stmt, build
from polyc.ir.traversal import substitute
from polyc.vector.bounds import constant
from polyc.vector.effects import Region
from polyc.vector.places import Place, apart
from polyc.vector.traces import Read, Registers, Step, Write, assign, touched, written

_ROW_BYTES = 16


@dataclass(frozen=True)
class Blocked:
    """The `steps` do what so many `iterations` do, if the `conditions` hold."""

    iterations: int
    steps: list[Step]
    conditions: set[Expr]


def _direction(place: Place, loop: For) -> int | None:
    """1 or -1, if the place is a column that moves so far in each iteration."""
    moved, is_regular = place.later(loop, 1), place.lanes & (place.lanes - 1) == 0
    if not (place.exact and place.is_strided and is_regular and moved.step == place.step):
        return None
    direction = constant((moved.offset - place.offset).expr())
    return direction if direction in (1, -1) and build.ONE in build.strides(place.buffer) else None


def _row_length(place: Place) -> int:
    return min(place.lanes, _ROW_BYTES // place.buffer.dtype.size)


def transpose(loop: For, steps: list[Step], registers: Registers) -> Blocked | None:
    columns = {
        at: step for at, step in enumerate(steps) if isinstance(step, Read | Write) and _direction(step.place, loop)
    }
    if not columns:
        return None
    length = min(_row_length(step.place) for step in columns.values())
    region = Region(loop)
    needs = {at: _conditions_to_move(loop, steps, at, length, region) for at in columns}
    columns = {at: step for at, step in columns.items() if build.FALSE not in needs[at]}
    if not columns:
        return None

    before: list[Step] = []
    after: list[Step] = []
    vectors: dict[int, list[Load]] = {}
    for at, step in columns.items():
        place, direction = step.place, _direction(step.place, loop)
        corner = place if direction == 1 else place.later(loop, length - 1)
        block = _Block(corner, length, registers, loop)
        vectors[at] = (block.load(before) if isinstance(step, Read) else block.store(after))[::direction]
    middle: list[Step] = []
    for iteration in range(length):
        for at, each in enumerate(steps):
            if isinstance(each, Stmt):
                middle.append(substitute(each, {loop.var: loop.var + iteration * loop.step}))
            elif at not in columns:
                middle.append(replace(each, place=each.place.later(loop, iteration)))
            elif isinstance(each, Read):
                middle.append(assign(each.register, vectors[at][iteration], loop.location))
            else:
                middle.append(assign(vectors[at][iteration], each.register, loop.location))
    return Blocked(length, before + middle + after, {condition for at in columns for condition in needs[at]})


def _conditions_to_move(loop: For, steps: list[Step], at: int, length: int, region: Region) -> set[Expr]:
    """What must hold for a read to go before the block's earlier stores, or a write after its later accesses."""
    step, conditions = steps[at], set()
    assert isinstance(step, Read | Write)
    sign, conflicts = (-1, written) if isinstance(step, Read) else (1, touched)
    for position, other in enumerate(steps):
        for place in conflicts(other):
            if place.buffer == step.place.buffer or apart(place, step.place, region) != build.TRUE:
                nearest = 0 if (position - at) * sign > 0 else 1
                for distance in range(nearest, length):
                    conditions.add(apart(step.place, place.later(loop, sign * distance), region))
    return conditions


class _Block:
    """`length` neighbouring columns. Vector v holds rows v, v + length, ... end to end, before it is transposed."""

    def __init__(self, corner: Place, length: int, registers: Registers, loop: For) -> None:
        self.corner, self.length, self.registers, self.location = corner, length, registers, loop.location

    def load(self, steps: list[Step]) -> list[Load]:
        lanes = self.corner.lanes
        rows = [self._row(row).load() for row in range(lanes)]
        joined = [Shuffle(tuple(rows[first :: self.length]), tuple(range(lanes))) for first in range(self.length)]
        return self._transposed([self._keep(vector, steps) for vector in joined], steps)

    def store(self, steps: list[Step]) -> list[Load]:
        columns = [self.registers.new(self.corner.buffer.dtype, self.corner.lanes) for _ in range(self.length)]
        vectors = self._transposed(columns, steps)
        for row in range(self.corner.lanes):
            group, first = divmod(row, self.length)
            value = Shuffle((vectors[first],), tuple(range(group * self.length, (group + 1) * self.length)))
            steps.append(self._row(row).store(value, self.location))
        return columns

    def _row(self, row: int) -> Place:
        indices = _advanced(self.corner, self.corner.step * row)
        return Place(self.corner.buffer, indices, build.ONE, self.length, True)

    def _transposed(self, vectors: list[Load], steps: list[Step]) -> list[Load]:
        """Interleaving the first half of n vectors with the second, log2(n) times over, transposes them."""
        lanes, half = self.corner.lanes, self.length // 2
        picks = [
            tuple(l - l % self.length + l % self.length // 2 + upper * half + l % 2 * lanes for l in range(lanes))
            for upper in (0, 1)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:])
            vectors = [self._keep(Shuffle(pair, pick), steps) for pair in pairs for pick in picks]
        return vectors

    def _keep(self, value: Expr, steps: list[Step]) -> Load:
        register = self.registers.new(value.dtype, value.lanes)
        steps.append(assign(register, value, self.location))
        return register


def _advanced(place: Place, distance: Expr) -> tuple[Expr, ...]:
    """The subscripts of the element `distance` past the first. As for any vector, only their offset counts."""
    axis = build.strides(place.buffer).index(build.ONE)
    return tuple(index + distance if at == axis else index for at, index in enumerate(place.indices))
