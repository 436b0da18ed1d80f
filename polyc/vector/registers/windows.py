"""Predictive commoning: a value that the next iteration will load is handed to it in a register.

For a recurrence this takes a store and a load off the critical path. For a sliding window it leaves only the leading
edge to be loaded.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from polyc.ir import Expr, For, Load, Shuffle, Stmt, build
from polyc.vector.analysis.effects import Region
from polyc.vector.analysis.references import Reference, disjoint_if, lane_shift
from polyc.vector.registers.instructions import Instruction, Read, Registers, Write, assign, written


@dataclass(frozen=True)
class _Held:
    """A register that holds the value of some reference, provided that the `conditions` are true."""

    register: Load
    was_stored: bool = False
    conditions: frozenset[Expr] = frozenset()


@dataclass
class Window:
    """The `instructions` do what the loop's body does, after the `prologue` and if the `conditions` hold."""

    instructions: list[Instruction]
    prologue: list[Stmt] = field(default_factory=list)
    conditions: set[Expr] = field(default_factory=set)


def carry_in_registers(loop: For, instructions: list[Instruction], registers: Registers, budget: int) -> Window:
    """Replace each load of what the previous iteration loaded or stored.

        for j in range(1, n):   =>   r = x[0]
            x[j] += x[j - 1]         for j in range(1, n):
                                         r = x[j] + r
                                         x[j] = r

    At most `budget` registers go to saving loads that are cheap and off the critical path.
    """
    region = Region(loop)
    at_end = _forward_values(loop, instructions, {}, region, registers)[1]
    inherited = {ref.later(loop, -1): held for ref, held in at_end.items()}
    wanted = [ref for ref in dict.fromkeys(s.ref for s in instructions if isinstance(s, Read)) if ref in inherited]
    cheap = [ref for ref in wanted if not (inherited[ref].was_stored or ref.is_strided)]
    sliding = [ref for ref in cheap if ref.later(loop, 1) != ref]
    unwanted = set(cheap) - set(sliding if len(sliding) <= budget else ())
    carried = {
        ref: _Held(registers.new(ref.buffer.dtype, ref.lanes), conditions=inherited[ref].conditions)
        for ref in wanted
        if ref not in unwanted
    }
    window, _, used = _forward_values(loop, instructions, carried, region, registers)
    for ref, held in carried.items():
        if held.register in used:
            window.prologue.append(assign(held.register, ref.at(loop.var, loop.start).load(), loop.location))
            window.instructions.append(assign(held.register, inherited[ref].register, loop.location))
    return window


def _forward_values(
    loop: For, instructions: list[Instruction], at_start: dict[Reference, _Held], region: Region, registers: Registers
) -> tuple[Window, dict[Reference, _Held], set[Load]]:
    """Replace each read whose value is in a register. Also returns what is held at the end, and what was used."""
    window, held, used = Window([]), dict(at_start), set()
    for instruction in instructions:
        for target in written(instruction):
            conditions = {ref: disjoint_if(ref, target, region) for ref in held}
            held = {
                ref: _Held(old.register, old.was_stored, old.conditions | {conditions[ref]} - {build.TRUE})
                for ref, old in held.items()
                if conditions[ref] != build.FALSE
            }
        if isinstance(instruction, Read) and instruction.ref in held:
            source = held[instruction.ref]
            window.instructions.append(assign(instruction.register, source.register, loop.location))
            window.conditions |= source.conditions
            used.add(source.register)
            held[instruction.ref] = _Held(instruction.register, source.was_stored, source.conditions)
            continue
        if isinstance(instruction, Read) and (sources := _assemble(instruction, held, window, registers, loop)):
            conditions_met = frozenset().union(*(source.conditions for source in sources))
            window.conditions |= conditions_met
            used.update(source.register for source in sources)
            held[instruction.ref] = _Held(instruction.register, conditions=conditions_met)
            continue
        window.instructions.append(instruction)
        if isinstance(instruction, Read):
            held[instruction.ref] = _Held(instruction.register)
        elif isinstance(instruction, Write):
            distinct = build.TRUE if instruction.ref.lanes == 1 else build.ne(instruction.ref.step, 0)
            if distinct != build.FALSE and region.is_invariant(distinct):
                held[instruction.ref] = _Held(instruction.register, True, frozenset({distinct} - {build.TRUE}))
    return window, held, used


def _assemble(read: Read, held: dict[Reference, _Held], window: Window, registers: Registers, loop: For) -> list[_Held]:
    """Make a strided vector from the lanes of others, as along a wavefront. Returns those, or nothing if it cannot.

    The first lane alone may come from memory.
    """
    ref, sources = read.ref, list[_Held]()
    if not ref.is_strided:
        return []
    picks: dict[int, int] = {}
    for other, source in held.items():
        shift = lane_shift(ref, other)
        if shift is None:
            continue
        lanes = [l for l in range(ref.lanes) if l not in picks and 0 <= l + shift < other.lanes]
        if lanes:
            picks |= {l: sum(earlier.register.lanes for earlier in sources) + l + shift for l in lanes}
            sources.append(source)
    if not sources or any(lane not in picks for lane in range(1, ref.lanes)):
        return []
    vectors = [source.register for source in sources]
    if 0 not in picks:
        picks[0] = sum(vector.lanes for vector in vectors)
        vectors.append(registers.new(ref.buffer.dtype, 1))
        window.instructions.append(Read(Reference(ref.buffer, ref.indices, build.ZERO, 1, True), vectors[-1]))
    value = Shuffle(tuple(vectors), tuple(picks[lane] for lane in range(ref.lanes)))
    window.instructions.append(assign(read.register, value, loop.location))
    return sources
