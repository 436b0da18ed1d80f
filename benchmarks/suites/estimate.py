"""How well the estimate predicts: 15 varied schedules of each kernel, estimated and then measured."""

import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import median

import islpy as isl
import numpy as np
from scipy.stats import spearmanr

import polyc
from benchmarks.checking import check_arguments, copies
from benchmarks.contest import Contest
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Goal, Table
from benchmarks.timing import best_seconds, isolated

#: Sizes at which the data overflow the private caches, and the worst schedule still takes under a second.
SIZES = {
    "gemm": (400, 440, 480),
    "syrk": (500, 600),
    "trmm": (500, 600),
    "doitgen": (60, 70, 120),
    "min-plus": (400, 440, 480),
    "covariance": (500, 600),
    "mvt": (2000,),
    "gemver": (2000,),
    "jacobi-2d": (8, 1300),
    "heat-3d": (5, 120),
    "fdtd-2d": (10, 1000, 1200),
    "unsharp": (1080, 1920, 9),
}
SCHEDULES = 15


def varied_schedules(program: polyc.Program, seed: int = 0) -> list[polyc.Schedule]:
    """The source order, the automatic schedule, and random mixes of the common steps."""
    rng = random.Random(seed)
    found = {schedule.steps: schedule for schedule in (program.schedule(), program.autoschedule())}
    while len(found) < SCHEDULES:
        schedule = _random_schedule(program, rng)
        found.setdefault(schedule.steps, schedule)
    return list(found.values())


def _random_schedule(program: polyc.Program, rng: random.Random) -> polyc.Schedule:
    """Each kind of step is drawn once, and tried on every deepest statement. Those that are illegal are left out."""
    schedule = program.schedule()
    nests = {s.name: s.domain.get_var_names(isl.dim_type.set) for s in program.statements}
    deepest = max(map(len, nests.values()))

    def attempt(step: Callable[[polyc.Schedule], polyc.Schedule]) -> bool:
        nonlocal schedule
        with suppress(polyc.ScheduleError):
            schedule = step(schedule)
            return True
        return False

    for name, loops in nests.items():
        for loop in reversed(loops):
            attempt(lambda s, loop=f"{name}.{loop}": s.distribute(loop) if len(loops) > 1 else s)  # noqa: B023
    order, sizes = rng.sample(range(deepest), deepest), [rng.choice((16, 32, 64, 128)) for _ in range(deepest)]
    tiled, vector, jammed, parallel = (rng.random() < share for share in (0.45, 0.65, 0.3, 0.5))
    for name, loops in nests.items():
        if len(loops) == deepest:
            _schedule_nest(
                attempt, [f"{name}.{loop}" for loop in loops], order, sizes * tiled, (vector, jammed, parallel)
            )
    return schedule


def _schedule_nest(attempt: Callable, loops: list[str], order: list[int], sizes: list[int], marks: tuple) -> None:
    vector, jammed, parallel = marks
    for fixed in range(len(loops)):  # a time loop has to stay outermost
        free = [loops[depth] for depth in order if depth >= fixed]
        if attempt(lambda s, free=free: s.reorder(*free)):
            break
    tiled = bool(sizes) and attempt(lambda s: s.tile(dict(zip(free, sizes))))
    if vector:
        attempt(lambda s: s.vectorize(free[-1]))
    if jammed and len(free) > 1:
        attempt(lambda s: s.unroll(free[-2], 4))
    if parallel:
        attempt(lambda s: s.parallel(free[0] + "_tile" * tiled))


def measure(contest: Contest, schedule: polyc.Schedule, threads: int) -> float:
    """Check a schedule's result, then time it."""
    kernel, arguments = schedule.compile(threads), copies(contest.inputs)
    kernel(*arguments)
    check_arguments(arguments, contest.inputs, contest.outputs)

    def reset() -> None:
        for position in contest.outputs:
            np.copyto(arguments[position], contest.inputs[position])

    return best_seconds(partial(kernel, *arguments), reset, budget=0.08, least=1)


def _kernel(name: str, threads: int) -> list[tuple[float, float]]:
    contest = Contest(KERNELS[name], SIZES[name])
    schedules = varied_schedules(polyc.program(KERNELS[name].function, *contest.inputs))
    return [(s.estimate(polyc.machine(threads)).seconds, measure(contest, s, threads)) for s in schedules]


def run(options: Options) -> Table:
    columns = {"kernel": "", "rank correlation": ".2f", "within 2x": "d", "least ratio": ".2f", "greatest ratio": ".2f"}
    table = Table(f"Estimate over measurement, {SCHEDULES} schedules of each kernel", columns)
    for name in () if options.build_only else options.select(SIZES):
        estimated, measured = np.array(isolated(partial(_kernel, name, options.threads))).T
        ratios = estimated / measured
        close = int(np.count_nonzero((ratios >= 0.5) & (ratios <= 2)))
        table.add(dict(zip(columns, (name, spearmanr(estimated, measured)[0], close, min(ratios), max(ratios)))))
    if table.rows:
        share = sum(row["within 2x"] for row in table.rows) / (SCHEDULES * len(table.rows))
        table.goals.append(Goal("rank correlation, median", median(row["rank correlation"] for row in table.rows), 0.8))
        table.goals.append(Goal("share of schedules within 2x", share, 0.8))
    return table
