"""The time that a step takes with its check, and the speed that the tutorial's steps reach."""

import time
from contextlib import suppress

import numpy as np

import polyc
from benchmarks.checking import check_array
from benchmarks.options import Options
from benchmarks.table import Goal, Table
from polyc.api.programs import Program

MOST_MILLISECONDS, TUTORIAL_SLOWDOWN = 20, 1.15
_ROUNDS = 5


def five_statements(A, B, C, D, E):
    for i in range(1, A.shape[0]):
        for j in range(1, A.shape[1] - 1):
            for k in range(1, A.shape[2]):
                A[i, j, k] = A[i - 1, j, k] + E[i, j, k]
                B[i, j, k] = A[i, j, k] * B[i, j - 1, k]
                C[i, j] += A[i, j, k] * B[i, j, k]
                D[i, j, k] = B[i, j, k] - D[i - 1, j + 1, k]
                E[i, j, k] = D[i, j, k] + A[i, j, k - 1]


def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


STEPS = {
    "tile": lambda s: s.tile({"j": 16, "k": 16}),
    "interchange": lambda s: s.interchange("j", "k"),
    "reorder": lambda s: s.reorder("k", "i", "j"),
    "skew": lambda s: s.skew("j", by="i"),
    "shift": lambda s: s.shift("S4.k", 1),
    "distribute": lambda s: s.distribute("k"),
    "unroll": lambda s: s.unroll("k", 4),
    "vectorize": lambda s: s.vectorize("k"),
    "pack": lambda s: s.pack("D", at="j"),
    "split": lambda s: s.split("S2", "k < j"),
    "collapse": lambda s: s.collapse("i", "j"),
    "parallel (refused)": lambda s: s.parallel("i"),
    "wavefront (refused)": lambda s: s.wavefront("i", "j"),
    "interchange (refused)": lambda s: s.interchange("i", "j"),
    "tile (refused)": lambda s: s.tile({"i": 16, "j": 16, "k": 16}),
}


def _milliseconds(program: Program, step) -> tuple[float, float]:
    """On a new program, so that the dependences are computed too; and once a first step has done that."""
    times = []
    for warm in (False, True):
        start = Program(program.translation, polyc.Kernel).schedule()
        start = start.shift("i", 1) if warm else start
        began = time.perf_counter()
        with suppress(polyc.IllegalScheduleError):
            step(start)
        times.append(1e3 * (time.perf_counter() - began))
    return times[0], times[1]


def _tutorial_slowdown(options: Options) -> float | None:
    A, B = np.random.default_rng(0).random((2, 960, 960))
    program = polyc.program(matmul, A, B, np.zeros_like(A))
    by_hand = (
        program.schedule()
        .tile({"j": 96, "k": 240})
        .reorder("j_tile", "k_tile", "i")
        .register_tile("i", "j", over="k")
        .pack("B", at="k_tile")
        .parallel("j_tile")
    )
    automatic = program.autoschedule(machine=polyc.machine(options.threads), records=False)
    kernels = [schedule.compile(options.threads) for schedule in (by_hand, automatic)]
    for kernel in kernels:
        kernel(A, B, C := np.zeros_like(A))
        check_array(C, A @ B)
    if options.build_only:
        return None
    seconds = np.min([[kernel.bench(A, B, C).seconds for kernel in kernels] for _ in range(3)], axis=0)
    return float(seconds[0] / seconds[1])


def run(options: Options) -> Table:
    table = Table("Steps", {"step": "", "sizes": "", "first step ms": ".1f", "later step ms": ".1f"})
    arguments = [np.zeros((64, 64) if name == "C" else (64, 64, 64)) for name in "ABCDE"]
    for sizes in ("constant", "symbolic"):
        program = polyc.program(five_statements, *arguments, symbolic=sizes == "symbolic")
        for name in options.select(STEPS) if not options.build_only else ():
            times = np.median([_milliseconds(program, STEPS[name]) for _ in range(_ROUNDS)], axis=0)
            table.add(dict(zip(table.columns, (name, sizes, *map(float, times)))))
    slowest = max((max(row["first step ms"], row["later step ms"]) for row in table.rows), default=None)
    table.goals.append(Goal("the slowest step, ms", slowest, MOST_MILLISECONDS, at_most=True))
    table.goals.append(
        Goal("the tutorial's time over the automatic", _tutorial_slowdown(options), TUTORIAL_SLOWDOWN, True)
    )
    table.notes.append("A refusal's time includes its witness. Its repair is looked for when its message is read.")
    return table
