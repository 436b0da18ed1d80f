"""Random schedules. Steps are proposed blindly, so it is polyc's legality check alone that keeps them right."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random

from polyc.api.programs import Program
from polyc.api.schedule import Schedule
from polyc.errors import ScheduleError
from polyc.poly.interop.views import StatementView

_PROPOSALS_A_STEP = 6


def random_schedule(program: Program, steps: int, random: Random) -> Schedule:
    """Up to so many steps. With the same seed, fewer steps give the start of the same schedule."""
    schedule = program.schedule()
    statements = _in_loops(program.statements)
    if not statements:
        return schedule
    for _ in range(steps * _PROPOSALS_A_STEP):
        if len(schedule.steps) < steps:
            with suppress(ScheduleError):
                schedule = _proposal(schedule, statements, random)()
    return schedule


def _in_loops(statements: Sequence[StatementView]) -> list[StatementView]:
    """Those with loops to name, at any depth inside opaque statements."""
    found = []
    for statement in statements:
        if statement.loops:
            found.append(statement)
        found += _in_loops(statement.inner)
    return found


def _proposal(schedule: Schedule, statements: Sequence[StatementView], random: Random) -> Callable[[], Schedule]:
    position = random.randrange(len(statements))
    statement, following = statements[position], statements[(position + 1) % len(statements)]
    tiled = [loop for loop in statement.loops if re.search(rf'tile\(.*\b{loop}"', " ".join(map(str, schedule.steps)))]
    loops = [f"{statement.name}.{loop}" for loop in (*(f"{loop}_tile" for loop in tiled), *statement.loops)]
    loop, first = random.choice(loops), random.randrange(len(loops))
    outer, inner = loops[first - 1], loops[first]
    sibling = f"{following.name}.{following.loops[min(first, len(following.loops) - 1)]}"
    sizes = {name: random.choice((2, 3, 4, 7, 8, 16)) for name in loops[first : first + random.randint(1, 3)]}
    factor, array = random.choice((1, 1, 2, -1)), random.choice(re.findall(r"\b[AT]\d+", statement.text) or ["A0"])
    proposals: dict[Callable[[], Schedule], float] = {
        lambda: schedule.tile(sizes): 3,
        lambda: schedule.interchange(outer, inner): 2,
        lambda: schedule.skew(inner, by=outer, factor=factor): 1,
        lambda: schedule.shift(loop, factor): 1,
        lambda: schedule.reverse(loop): 1,
        lambda: schedule.fuse(inner, sibling): 2,
        lambda: schedule.distribute(loop): 1,
        lambda: schedule.unroll(loop, 2 + abs(factor)): 2,
        lambda: schedule.vectorize(loop): 3,
        lambda: schedule.parallel(loop): 2,
        lambda: schedule.wavefront(outer, inner): 0.5,
        lambda: schedule.collapse(outer, inner): 0.5,
        lambda: schedule.pack(array, at=loop): 2,
        lambda: schedule.privatize(array, at=loop): 0.5,
        lambda: schedule.contract(array, first % 2, abs(factor)): 0.5,
        lambda: schedule.expand(array, at=loop): 0.5,
        lambda: schedule.in_place(array): 0.3,
        lambda: schedule.inline(statement.name): 0.5,
        lambda: schedule.detach(statement.name): 0.5,
        lambda: schedule.snapshot(statement.name, array, along=loop.rpartition(".")[2]): 0.5,
        lambda: schedule.hoist(loop): 0.5,
        lambda: schedule.compute_at(statement.name, at=sibling): 0.7,
        lambda: schedule.diamond(outer, inner, 4): 0.5,
        lambda: schedule.keep(loop): 0.3,
        lambda: schedule.complete(): 1.5,
    }
    return random.choices(list(proposals), list(proposals.values()))[0]
