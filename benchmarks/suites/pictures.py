"""The time and the size of the notebook picture of a kernel with a billion iterations or more."""

import json
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

import polyc
from benchmarks.options import Options
from benchmarks.table import Goal, Table

ROOT = Path(__file__).parents[2]
ROUNDS = 3


def product(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def heat(steps, A, B):
    for t in range(steps):
        B[1:-1] = (A[:-2] + A[1:-1] + A[2:]) / 3
        A[1:-1] = (B[:-2] + B[1:-1] + B[2:]) / 3


def relaxation(steps, A):
    for t in range(steps):
        for i in range(1, A.shape[0] - 1):
            for j in range(1, A.shape[1] - 1):
                A[i, j] = (A[i - 1, j] + A[i, j - 1] + A[i, j] + A[i, j + 1] + A[i + 1, j]) / 5


def elimination(A):
    for k in range(len(A)):
        for i in range(k + 1, len(A)):
            A[i, k] /= A[k, k]
            for j in range(k + 1, len(A)):
                A[i, j] -= A[i, k] * A[k, j]


#: A number stands for itself, and a tuple for an array of that shape.
KERNELS = {
    "product": (product, (1000, 1000), (1000, 1000), (1000, 1000)),
    "heat": (heat, 500, (1_000_002,), (1_000_002,)),
    "relaxation": (relaxation, 1000, (1002, 1002)),
    "elimination": (elimination, (1500, 1500)),
}


def measure(name: str) -> dict[str, float]:
    """The first picture in a process, which loads the libraries, and one more of another schedule object."""
    function, *shapes = KERNELS[name]
    row = {}
    for heading in ("first s", "later s"):
        arguments = (np.zeros(shape) if isinstance(shape, tuple) else shape for shape in shapes)
        schedule = polyc.program(function, *arguments).autoschedule()
        began = perf_counter()
        bundle = schedule._repr_mimebundle_()
        row[heading] = perf_counter() - began
        if "image/png" not in bundle or "data-space" not in bundle["text/html"]:
            raise SystemExit("the picture is incomplete: pip install 'polyc[viz]'")
    return {**row, "MB": sum(len(part.encode()) for part in bundle.values()) / 1e6}


def run(options: Options) -> Table:
    table = Table("Pictures of automatic schedules", {"kernel": "", "first s": ".2f", "later s": ".2f", "MB": ".2f"})
    for name in () if options.build_only else options.select(KERNELS):
        command = [sys.executable, "-m", __name__, name]
        children = [subprocess.run(command, capture_output=True, text=True, cwd=ROOT) for _ in range(ROUNDS)]
        if failed := [child for child in children if child.returncode]:
            table.failures.append(f"{name}: {failed[0].stderr.strip().splitlines()[-1]}")
        else:
            rows = (json.loads(child.stdout) for child in children)
            table.add({"kernel": name, **min(rows, key=lambda row: row["first s"])})
    for goal, heading, target in (("slowest first picture, s", "first s", 2), ("largest picture, MB", "MB", 1)):
        worst = None if table.failures else max((row[heading] for row in table.rows), default=None)
        table.goals.append(Goal(goal, worst, target, at_most=True))
    return table


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
