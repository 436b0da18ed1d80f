"""Values that one iteration of an innermost loop hands to the next in registers, rather than through memory.

For a recurrence this takes a store and a load off the critical path. For a sliding window it leaves only the leading
edge to be loaded.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from polyc.ir import Expr, For, Load, Shuffle, Stmt, build
from polyc.vector.analysis.effects import Region
from polyc.vector.analysis.places import Place, apart, lane_shift
from polyc.vector.registers.traces import Read, Registers, Step, Write, assign, written


@dataclass(frozen=True)
class _Held:
    """A register that holds what is at some place, provided that the `conditions` are true."""

    register: Load
    was_stored: bool = False
    conditions: frozenset[Expr] = frozenset()


@dataclass
class Window:
    """The `steps` do what the loop's body does, after the `prologue` and if the `conditions` hold."""

    steps: list[Step]
    prologue: list[Stmt] = field(default_factory=list)
    conditions: set[Expr] = field(default_factory=set)


def slide(loop: For, steps: list[Step], registers: Registers, budget: int) -> Window:
    """At most `budget` registers go to saving loads that are cheap and off the critical path."""
    region = Region(loop)
    at_end = _run(loop, steps, {}, region, registers)[1]
    inherited = {place.later(loop, -1): held for place, held in at_end.items()}
    wanted = [place for place in dict.fromkeys(s.place for s in steps if isinstance(s, Read)) if place in inherited]
    cheap = [place for place in wanted if not (inherited[place].was_stored or place.is_strided)]
    sliding = [place for place in cheap if place.later(loop, 1) != place]
    unwanted = set(cheap) - set(sliding if len(sliding) <= budget else ())
    carried = {
        place: _Held(registers.new(place.buffer.dtype, place.lanes), conditions=inherited[place].conditions)
        for place in wanted
        if place not in unwanted
    }
    window, _, used = _run(loop, steps, carried, region, registers)
    for place, held in carried.items():
        if held.register in used:
            window.prologue.append(assign(held.register, place.at(loop.var, loop.start).load(), loop.location))
            window.steps.append(assign(held.register, inherited[place].register, loop.location))
    return window


def _run(
    loop: For, steps: list[Step], at_start: dict[Place, _Held], region: Region, registers: Registers
) -> tuple[Window, dict[Place, _Held], set[Load]]:
    """Replace each read of a place that a register holds. Also returns what is held at the end, and what was used."""
    window, held, used = Window([]), dict(at_start), set()
    for step in steps:
        for target in written(step):
            conditions = {place: apart(place, target, region) for place in held}
            held = {
                place: _Held(old.register, old.was_stored, old.conditions | {conditions[place]} - {build.TRUE})
                for place, old in held.items()
                if conditions[place] != build.FALSE
            }
        if isinstance(step, Read) and step.place in held:
            source = held[step.place]
            window.steps.append(assign(step.register, source.register, loop.location))
            window.conditions |= source.conditions
            used.add(source.register)
            held[step.place] = _Held(step.register, source.was_stored, source.conditions)
            continue
        if isinstance(step, Read) and (sources := _assemble(step, held, window, registers, loop)):
            conditions_met = frozenset().union(*(source.conditions for source in sources))
            window.conditions |= conditions_met
            used.update(source.register for source in sources)
            held[step.place] = _Held(step.register, conditions=conditions_met)
            continue
        window.steps.append(step)
        if isinstance(step, Read):
            held[step.place] = _Held(step.register)
        elif isinstance(step, Write):
            distinct = build.TRUE if step.place.lanes == 1 else build.ne(step.place.step, 0)
            if distinct != build.FALSE and region.is_invariant(distinct):
                held[step.place] = _Held(step.register, True, frozenset({distinct} - {build.TRUE}))
    return window, held, used


def _assemble(read: Read, held: dict[Place, _Held], window: Window, registers: Registers, loop: For) -> list[_Held]:
    """Make a strided vector from the lanes of others, as along a wavefront. Returns those, or nothing if it cannot.

    The first lane alone may come from memory.
    """
    place, sources = read.place, list[_Held]()
    picks: dict[int, int] = {}
    for other, source in held.items() if place.is_strided else ():
        shift = lane_shift(place, other)
        lanes = (
            [] if shift is None else [l for l in range(place.lanes) if l not in picks and 0 <= l + shift < other.lanes]
        )
        if shift is not None and lanes:
            picks |= {l: sum(earlier.register.lanes for earlier in sources) + l + shift for l in lanes}
            sources.append(source)
    if not sources or any(lane not in picks for lane in range(1, place.lanes)):
        return []
    vectors = [source.register for source in sources]
    if 0 not in picks:
        picks[0] = sum(vector.lanes for vector in vectors)
        vectors.append(registers.new(place.buffer.dtype, 1))
        window.steps.append(Read(Place(place.buffer, place.indices, build.ZERO, 1, True), vectors[-1]))
    value = Shuffle(tuple(vectors), tuple(picks[lane] for lane in range(place.lanes)))
    window.steps.append(assign(read.register, value, loop.location))
    return sources
