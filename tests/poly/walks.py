"""Random walks over legal steps."""

from contextlib import suppress
from dataclasses import replace

import polyc
from polyc.poly import steps
from polyc.poly.schedule.moves import proposals


def random_step(schedule, rng, *kinds):
    """The schedule after a random legal step, with each kind of step, or each of these, equally likely to be tried."""
    by_kind = {}
    others = [step for plan in schedule._plan.family() for step in _other_steps(plan, rng)]
    for step in [*proposals(schedule._plan), *others]:
        if not kinds or step.kind in kinds:
            by_kind.setdefault(step.kind, []).append(step)
    for _ in range(30 if by_kind else 0):
        with suppress(polyc.ScheduleError):
            step = _resized(rng.choice(by_kind[rng.choice(sorted(by_kind))]), rng)
            if schedule._plan.attempt(step):
                return schedule.apply(step)
    return schedule


def storage_walk(schedule, rng):
    """Steps that move values, between steps that move loops."""
    storage = (
        "compute_at",
        "compute_at",
        "compute_at",
        "contract",
        "expand",
        "in_place",
        "inline",
        "detach",
        "pack",
        "snapshot",
    )
    loops = ("tile", "fuse", "shift", "interchange", "split"), ("parallel", "vectorize", "unroll", "skew", "fuse")
    for kinds in (loops[0], loops[0], ("compute_at", "in_place"), [rng.choice(storage)], loops[1], loops[1]):
        schedule = random_step(schedule, rng, *kinds)
    return schedule


def _resized(step, rng):
    if isinstance(step, steps.Tile):
        return steps.Tile(tuple((name, rng.choice((1, 2, 3, 4, 5))) for name, _ in step.sizes))
    if isinstance(step, steps.Unroll | steps.Skew) and rng.random() < 0.3:
        return replace(step, factor=rng.choice((2, 3)))
    return step


def _other_steps(plan, rng):
    """Steps that `moves` does not offer, since their arguments are free."""
    for leaf in plan.tree.leaves:
        statement = plan.scop.statements[leaf.statement]
        labels = statement.labels
        yield from (steps.Inline(leaf.statement), steps.Detach(leaf.statement))
        if labels:
            i, j = rng.choice(labels), rng.choice(labels)
            yield steps.Split(leaf.statement, (rng.choice((f"{i} < 3", f"{i} <= {j} - 1", f"({i} + {j}) % 3 == 0")),))
            yield from (steps.Snapshot(leaf.statement, array, i) for array in sorted(statement.touched))
        if len(leaf.levels) >= 3:
            names = [f"{leaf.statement}.{level.name}" for level in rng.sample(leaf.levels, 3)]
            yield from (steps.Reorder(tuple(names)), steps.RegisterTile(*names, 2, 1))
        for level in leaf.levels:
            name = f"{leaf.statement}.{level.name}"
            yield steps.Hoist(name)
            arrays = [access.buffer.name for access in plan.scop.statements[leaf.statement].accesses]
            if arrays:
                yield steps.InPlace(rng.choice(arrays))
                yield steps.ComputeAt(rng.choice(arrays), name)
                yield steps.Pack(rng.choice(arrays), name, f"{leaf.statement}.{leaf.levels[-1].name}")
