"""The automatic schedule against the best that a minute of tuning finds."""

import os
from statistics import geometric_mean

import polyc
from benchmarks.checking import check_arguments, copies
from benchmarks.contest import Contest
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Goal, Table

#: Products, matrix-vector chains, solvers, stencils and a dynamic program. Naming kernels picks any others.
SAMPLE = ("gemm", "syrk", "atax", "gemver", "lu", "covariance", "jacobi-2d", "seidel-2d", "adi", "floyd-warshall")
SECONDS, MOST_SLOWDOWN = 60.0, 1.15


def run(options: Options) -> Table:
    seconds = float(os.environ.get("POLYC_BENCHMARK_TUNING_SECONDS", SECONDS))
    columns = {"kernel": "", "automatic ms": ".3f", "tuned ms": ".3f", "ratio": ".2f"}
    table = Table(f"Tuning for {seconds:g} s, {options.size}", columns)
    for name in options.select(KERNELS) if options.names else SAMPLE:
        contest = Contest(KERNELS[name], options.size)
        inputs, outputs = contest.inputs, contest.outputs
        program = polyc.program(KERNELS[name].function, *inputs)
        automatic = program.autoschedule(machine=polyc.machine(options.threads), records=False)
        kernels = [automatic.compile(options.threads)]
        if options.build_only:
            continue
        tuned = polyc.tune(program, *inputs, seconds=seconds, threads=options.threads, record=False)
        kernels += [tuned.compile(options.threads)] if tuned.steps != automatic.steps else []
        for kernel in kernels:
            kernel(*(arguments := copies(inputs)))
            check_arguments(arguments, inputs, outputs)
        # Both are measured afresh and in turns: the tuner's own figure for its winner is biased by the choice.
        rounds = [[1e3 * kernel.bench(*inputs).seconds for kernel in kernels] for _ in range(2)]
        times = list(map(min, zip(*rounds)))
        table.add(dict(zip(columns, (name, times[0], times[-1], times[0] / min(times)))))
        table.notes += [f"{name}: {'.'.join(map(str, tuned.steps))}"] if times[0] > MOST_SLOWDOWN * times[-1] else []
    mean = geometric_mean(row["ratio"] for row in table.rows) if table.rows else None
    table.goals.append(Goal("automatic over tuned, geometric mean", mean, MOST_SLOWDOWN, at_most=True))
    return table
