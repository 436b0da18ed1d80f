"""Vectors whose lanes lie in different rows, while the loop walks along those rows. Such a vector is a column.

Several iterations then cover a block of memory that can be moved a row at a time, and transposed in registers. A row of
the block is 128 bits long: every vector unit interleaves quickly within that width, and some only within it.
"""

from __future__ import annotations

from dataclasses import dataclass

from polyc.ir import Expr, For, Load, Shuffle, build
from polyc.source import Location
from polyc.vector.analysis.effects import Region
from polyc.vector.analysis.references import Reference, disjoint_if
from polyc.vector.registers.instructions import Instruction, Read, Registers, Write, assign, touched, written

_ROW_BYTES = 16


@dataclass(frozen=True)
class Columns:
    """The reads and writes, by position, that may move `length` columns at a time if the `conditions` hold."""

    instructions: dict[int, Read | Write]
    length: int
    conditions: set[Expr]


def find_columns(loop: For, instructions: list[Instruction], distance: int | None = None) -> Columns:
    """The columns that may be read up to `distance` iterations early, or written so late. The default is one block."""
    found = {
        at: instruction
        for at, instruction in enumerate(instructions)
        if isinstance(instruction, Read | Write) and _is_column(instruction.ref, loop)
    }
    length = min((min(s.ref.lanes, _ROW_BYTES // s.ref.buffer.dtype.size) for s in found.values()), default=1)
    region = Region(loop)
    needs = {at: _conditions_to_move(loop, instructions, at, distance or length, region) for at in found}
    found = {at: instruction for at, instruction in found.items() if build.FALSE not in needs[at]}
    return Columns(found, length, {condition for at in found for condition in needs[at]})


def _is_column(ref: Reference, loop: For) -> bool:
    is_regular = ref.lanes & (ref.lanes - 1) == 0 and build.ONE in build.strides(ref.buffer)
    return ref.exact and ref.is_strided and is_regular and ref.loop_stride(loop) in (1, -1)


def _conditions_to_move(
    loop: For, instructions: list[Instruction], at: int, distance: int, region: Region
) -> set[Expr]:
    """What must hold for a read to go before earlier stores, or a write after later accesses."""
    instruction, conditions = instructions[at], set()
    assert isinstance(instruction, Read | Write)
    sign, conflicts = (-1, written) if isinstance(instruction, Read) else (1, touched)
    direction, trips = sign * (instruction.ref.loop_stride(loop) or 0), (loop.stop - loop.start) * loop.step
    for position, other in enumerate(instructions):
        nearest = 0 if (position - at) * sign > 0 else 1
        for ref in conflicts(other):
            conditions.add(
                disjoint_if(
                    instruction.ref, ref, region, range(direction * nearest, direction * distance, direction), trips
                )
            )
    return conditions


class TransposedBlock:
    """The columns of `length` iterations. Before transposing, vector v holds rows v, v + length, ... end to end."""

    def __init__(self, loop: For, first: Reference, length: int, registers: Registers) -> None:
        self._direction = first.loop_stride(loop) or 1
        self._corner = first if self._direction == 1 else first.later(loop, length - 1)
        self._length, self._registers = length, registers
        self._location: Location = loop.location

    def load(self, instructions: list[Instruction]) -> list[Load]:
        """Add the instructions that load the block. Returns the registers that then hold each iteration's column."""
        lanes = self._corner.lanes
        rows = [self._row(row).load() for row in range(lanes)]
        joined = [Shuffle(tuple(rows[first :: self._length]), tuple(range(lanes))) for first in range(self._length)]
        return self._transposed([self._keep(vector, instructions) for vector in joined], instructions)[
            :: self._direction
        ]

    def store(self, columns: list[Load], instructions: list[Instruction]) -> None:
        """Add the instructions that store each iteration's column."""
        vectors = self._transposed(columns[:: self._direction], instructions)
        for row in range(self._corner.lanes):
            group, first = divmod(row, self._length)
            value = Shuffle((vectors[first],), tuple(range(group * self._length, (group + 1) * self._length)))
            instructions.append(self._row(row).store(value, self._location))

    def _row(self, row: int) -> Reference:
        """One row of the block. Only the total offset of a vector's subscripts counts, so one may pass its extent."""
        corner = self._corner
        axis = build.strides(corner.buffer).index(build.ONE)
        indices = tuple(index + corner.step * row if at == axis else index for at, index in enumerate(corner.indices))
        return Reference(corner.buffer, indices, build.ONE, self._length, True)

    def _transposed(self, vectors: list[Load], instructions: list[Instruction]) -> list[Load]:
        """Interleaving the first half of n vectors with the second, log2(n) times over, transposes them."""
        lanes, length, half = self._corner.lanes, self._length, self._length // 2
        picks = [
            tuple(l - l % length + l % length // 2 + upper * half + l % 2 * lanes for l in range(lanes))
            for upper in (0, 1)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:])
            vectors = [self._keep(Shuffle(pair, pick), instructions) for pair in pairs for pick in picks]
        return vectors

    def _keep(self, value: Expr, instructions: list[Instruction]) -> Load:
        register = self._registers.new(value.dtype, value.lanes)
        instructions.append(assign(register, value, self._location))
        return register
