"""Schedules worth measuring: those that the estimate could not tell from the best, and those near a good one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from polyc.hardware import Machine
from polyc.poly import auto, steps
from polyc.poly.analysis.legality import element_bytes
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan, Step
from polyc.poly.schedule.moves import proposals

#: A candidate that lost by more than this factor is not tried.
_HOPELESS = 3.0

_SCALES = (0.25, 0.5, 0.5, 0.7, 1.4, 2, 2, 4)
_MOVES = ("tile", "unroll", "vectorize", "parallel", "interchange", "pack", "fuse", "distribute", "compute_at")
_OPTIONAL = (steps.Pack, steps.Parallel, steps.Unroll, steps.Collapse, steps.Fuse, steps.Tile)


def runners_up(scop: Scop, machine: Machine, first: auto.Outcome, budget: float | None) -> Iterator[Plan]:
    """The automatic schedule with one decision reversed, the closest first; then those for other machines.

    A machine with other caches gets tile sizes that all differ together, which no single edit would find.
    """
    losers = [
        (cost - decision.options[0][1], decision.subject, label)
        for decision in first.decisions
        for label, cost in decision.options[1:]
        if cost <= _HOPELESS * decision.options[0][1]
    ]
    for _, subject, label in sorted(losers):
        yield auto.autoschedule(scop, machine, budget=budget, overrides={subject: label}).plan
    for factor in (0.5, 2):
        caches = tuple(replace(cache, size=int(cache.size * factor)) for cache in machine.caches)
        yield auto.autoschedule(scop, replace(machine, caches=caches), budget=budget).plan
    if machine.cores > 1:
        yield auto.autoschedule(scop, replace(machine, cores=1), budget=budget).plan


def neighbour(source: Plan, plan: Plan, machine: Machine, random: Random) -> Plan | None:
    """`plan` with one size changed, one step left out, or one more step; or None if that turns out to be illegal."""
    taken = list(plan.steps)
    resizable = [k for k, step in enumerate(taken) if isinstance(step, steps.Tile | steps.Unroll | steps.Diamond)]
    optional = [k for k, step in enumerate(taken) if isinstance(step, _OPTIONAL)]
    chance = random.random()
    if resizable and chance < 0.55:
        position = random.choice(resizable)
        taken[position] = _resized(taken[position], plan, machine, random)
    elif optional and chance < 0.7:
        del taken[random.choice(optional)]
    else:
        moves = [step for step in proposals(plan) if step.kind in _MOVES]
        return plan.attempt(random.choice(moves)) if moves else None
    return source.attempt(*taken)


def _resized(step: Step, plan: Plan, machine: Machine, random: Random) -> Step:
    scale = random.choice(_SCALES)
    if isinstance(step, steps.Unroll):
        return replace(
            step, factor=max(1, random.choice((step.factor - 1, step.factor + 1, round(step.factor * scale))))
        )
    if isinstance(step, steps.Diamond):
        return replace(step, size=max(2, round(step.size * scale)))
    assert isinstance(step, steps.Tile)
    sizes = dict(step.sizes)
    name = random.choice(list(sizes))
    block = _block(plan, name, machine)
    sizes[name] = max(1, round(sizes[name] * scale / block)) * block
    return steps.Tile(tuple(sizes.items()))


def _block(plan: Plan, name: str, machine: Machine) -> int:
    """The iterations of a loop that run at once. A tile should hold a whole number of them."""
    statement, _, bare = name.rpartition(".")
    for member in plan.family():
        for nest in member.tree.nests:
            if nest.name == bare and (not statement or statement in nest.statements):
                lanes = machine.lanes(element_bytes([member.scop.statements[each] for each in nest.statements]))
                return nest.loop.unroll * (lanes if nest.loop.vector else 1)
    return 1
