"""Compile time, start-up and call overhead, beside Numba."""

import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np

import polyc
from benchmarks.checking import check_array
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Goal, Table
from benchmarks.timing import alternately, isolated, seconds_of

ROOT = Path(__file__).parents[2]

#: Times the first call in a new process, from the decorator on. The call is small enough not to count.
FIRST_CALL = """
import time, numpy as np, polyc
from benchmarks.kernels import KERNELS
jit, work = polyc.jit, KERNELS["gemm"]
arguments = work.arguments("MEDIUM")
start = time.perf_counter()
jit(work.function)(*arguments)
print(time.perf_counter() - start)
"""


def axpy(a, x, y):
    for i in range(len(x)):
        y[i] += a * x[i]


def run(options: Options) -> Table:
    columns = {"kernel": "", "polyc s": ".2f", "numba s": ".2f"}
    table = Table("Compile time and latency", columns)
    measures = {
        "compile": _compile_times,
        "cache": _warm_start,
        "call": _call_overhead,
        "sizes": _many_sizes,
        "tiny-first": _tiny_call_first,
        "statements": _many_statements,
        "import": _import_time,
    }
    selected = options.select([*measures, *KERNELS])
    kernels = [name for name in selected if name in KERNELS]
    for name, measure in measures.items():
        if not options.build_only and (name in selected or (name == "compile" and kernels)):
            measure(table, Options(options.threads, tuple(kernels), options.size))
    return table


def _numba(function):
    return import_module("numba").njit(function, fastmath=True, error_model="numpy")


def _polyc(function, options):
    return polyc.jit(function, threads=options.threads, cache=False)


def _report(table: Table, name: str, ours: float, theirs: float, target: float, unit: str = "s") -> None:
    table.goals.append(Goal(f"{name} ({ours:.3g} over {theirs:.3g} {unit})", ours / theirs, target, at_most=True))


def _compile_times(table: Table, options: Options) -> None:
    """Each compiler has compiled something before, so its own start-up does not count."""
    numba = import_module("numba")
    _polyc(axpy, options)(2.0, np.ones(8), np.ones(8))
    _numba(axpy)(2.0, np.ones(8), np.ones(8))

    def row(name: str) -> dict:
        function, arguments = KERNELS[name].function, KERNELS[name].arguments(options.size)
        ours = seconds_of(lambda: _polyc(function, options).kernel(*arguments))
        theirs = seconds_of(lambda: _numba(function).compile(tuple(map(numba.typeof, arguments))))
        return {"kernel": name, "polyc s": ours, "numba s": theirs}

    for name in options.select(KERNELS):
        table.add(isolated(lambda name=name: row(name)))
    ours, theirs = ([row[column] for row in table.rows] for column in ("polyc s", "numba s"))
    _report(table, "median compile time over Numba's median", median(ours), median(theirs), 5)
    _report(table, "slowest compile time over Numba's median", max(ours), median(theirs), 25)


def _python(script: str, **environment: str) -> float:
    command = [sys.executable, "-c", script]
    return float(subprocess.check_output(command, cwd=ROOT, env={**os.environ, **environment}))


def _warm_start(table: Table, options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = {"POLYC_CACHE_DIR": folder, "POLYC_NUM_THREADS": str(options.threads)}
        empty = _python(FIRST_CALL, **environment)
        for entry in Path(folder).glob("kernel-*"):
            entry.unlink()
        cold = _python(FIRST_CALL, **environment)
        warm = min(_python(FIRST_CALL, **environment) for _ in range(3))
    _report(table, "first call of gemm in a new process, from the cache over cold", warm, cold, 0.1)
    table.notes.append(f"the very first call on a computer, which also measures it, took {empty:.2f} s")


def _call_overhead(table: Table, options: Options) -> None:
    def nanoseconds(function) -> float:
        x, y = np.arange(8.0), np.ones(8)
        function(2.0, x, y)
        check_array(y, 1 + 2 * x)
        return 1e5 * min(timeit.repeat("f(2.0, x, y)", number=10_000, globals={"f": function, "x": x, "y": y}))

    ours, theirs = nanoseconds(_polyc(axpy, options)), nanoseconds(_numba(axpy))
    _report(table, "a call on 8 elements over Numba's", ours, theirs, 3, "ns")


def _checked_gemm(function, size):
    work = KERNELS["gemm"]
    arguments, expected = work.arguments(size), work.arguments(size)
    function(*arguments)
    alpha, beta, A, B, C = expected
    check_array(arguments[-1], alpha * np.einsum("ik,kj->ij", A, B) + beta * C)
    return arguments


def _many_sizes(table: Table, options: Options) -> None:
    function = _polyc(KERNELS["gemm"].function, options)
    for size in np.random.default_rng(0).integers(1, 100, (200, 3)).tolist():
        _checked_gemm(function, tuple(size))
    table.goals.append(Goal("compilations of gemm at 200 sizes", function.compilations, 5, at_most=True))


def _tiny_call_first(table: Table, options: Options) -> None:
    def call_after(*earlier) -> partial:
        function = _polyc(KERNELS["gemm"].function, options)
        arguments = [_checked_gemm(function, size) for size in (*earlier, options.size)][-1]
        return partial(function, *arguments)

    alone, second, third = alternately(call_after(), call_after((2, 3, 4)), call_after((2, 3, 4), (5, 7, 6)))
    _report(table, "gemm after a tiny call over gemm alone", second, alone, 1.2)
    _report(table, "the same after two, so with symbolic sizes", third, alone, 1.2)


def _many_statements(table: Table, options: Options) -> None:
    def seconds(count: int, folder: str) -> float:
        """A time loop around `count` sweeps, each of which reads its neighbours' rows."""
        sweeps = [
            f"        for i in range(1, A.shape[1] - 1):\n"
            f"            A[{k}, i] = 0.25 * (A[{(k - 1) % count}, i - 1] + A[{(k + 1) % count}, i + 1]) + {k % 7}\n"
            for k in range(count)
        ]
        file, namespace = Path(folder, f"sweeps{count}.py"), {}
        file.write_text("def sweeps(A):\n    for t in range(3):\n" + "".join(sweeps))
        exec(compile(file.read_text(), file, "exec"), namespace)
        function, grid = _polyc(namespace["sweeps"], options), np.random.default_rng(0).random((count, 1000))
        elapsed = seconds_of(lambda: function.kernel(grid))
        function.check(grid)
        return elapsed

    with tempfile.TemporaryDirectory() as folder:
        seconds(2, folder)
        turns = [[isolated(partial(seconds, count, folder)) for count in (20, 200)] for _ in range(3)]
    few, many = map(min, zip(*turns))
    _report(table, "compile time of 200 statements over 20", many, few, 15)


def _import_time(table: Table, options: Options) -> None:
    def seconds(statement: str) -> float:
        script = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
        return _python(script)

    statements = ("import numba", "import polyc", "from polyc import jit")
    numba, *ours = map(min, zip(*([seconds(statement) for statement in statements] for _ in range(5))))
    for statement, elapsed in zip(statements[1:], ours):
        _report(table, f"{statement} over import numba", elapsed, numba, 1)
