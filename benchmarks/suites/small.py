"""The kernels at MINI and SMALL: against gcc, and on all threads against one."""

from benchmarks.comparison import Comparison, Entrant, in_turns, milliseconds
from benchmarks.contest import Contest
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Table

#: Two timings of the same code, in different processes, can differ by this factor.
NOISE = 0.9


def run(options: Options) -> Table:
    comparison = Comparison("Small sizes", options, ["gcc"])
    table = comparison.table
    table.columns |= {"polyc ms": ".4f", "gcc ms": ".4f", "one thread ms": ".4f", "vs one thread": ".2f"}
    for size in ("MINI", "SMALL"):
        rows = []
        for name in options.select(KERNELS):
            label, contest, contestants = f"{name} {size}", Contest(KERNELS[name], size), ["polyc", *comparison.peers]
            entrants = [Entrant(label, contest, contestant, options.threads) for contestant in contestants]
            *results, on_one_thread = in_turns(table, [*entrants, Entrant(label, contest, "polyc", 1)], options)
            row = comparison.record(label, KERNELS[name], size, dict(zip(contestants, results)))
            alone = milliseconds(on_one_thread)
            row |= {"one thread ms": alone, "vs one thread": alone and row["polyc ms"] and alone / row["polyc ms"]}
            rows.append(row)
        comparison.hold(size, "vs C", rows, mean=1)
    table.hold("all threads against one (1, less noise)", (row["vs one thread"] for row in table.rows), least=NOISE)
    return table
