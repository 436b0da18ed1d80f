"""The kernels at MINI and SMALL: against gcc, and on all threads against one."""

from functools import partial

import polyc
from benchmarks.comparison import Comparison, Entrant, in_turns, milliseconds
from benchmarks.contest import Contest
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Table
from benchmarks.timing import isolated

#: Two timings of the same code, in different processes, can differ by this factor.
NOISE = 0.9


def _uses_threads(contest: Contest, threads: int) -> bool:
    schedule = polyc.jit(contest.workload.function, threads=threads).kernel(*contest.inputs).schedule
    return any(step.kind in ("parallel", "wavefront") for step in schedule.steps)


def run(options: Options) -> Table:
    comparison = Comparison("Small sizes", options, ["gcc"])
    table = comparison.table
    table.columns |= {"polyc ms": ".4f", "gcc ms": ".4f", "one thread ms": ".4f", "vs one thread": ".2f"}
    for size in ("MINI", "SMALL"):
        rows = []
        for name in options.select(KERNELS):
            label, contest, contestants = f"{name} {size}", Contest(KERNELS[name], size), ["polyc", *comparison.peers]
            entrants = [Entrant(label, contest, contestant, options.threads) for contestant in contestants]
            is_threaded = isolated(partial(_uses_threads, contest, options.threads))
            results = in_turns(table, entrants + [Entrant(label, contest, "polyc", 1)] * is_threaded, options)
            row = comparison.row(label, KERNELS[name], size, dict(zip(contestants, results)))
            if is_threaded:
                alone = milliseconds(results[-1])
                row |= {"one thread ms": alone, "vs one thread": alone and row["polyc ms"] and alone / row["polyc ms"]}
            rows.append(row)
            table.add(row)
        comparison.hold(size, "vs C", rows, mean=1)
    gains = (row["vs one thread"] for row in table.rows if "vs one thread" in row)
    table.hold("kernels that use threads against one thread (1, less noise)", gains, least=NOISE)
    return table
