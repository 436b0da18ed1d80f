"""The time to compile a kernel that no cache holds, against parallel Numba's."""

import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

import polyc
from benchmarks.contest import with_prange
from benchmarks.jobs.irregular import IRREGULAR
from benchmarks.kernels import KERNELS, Size
from benchmarks.kernels.workload import prange
from benchmarks.options import Options
from benchmarks.suites.specialists import JOBS
from benchmarks.table import Table
from benchmarks.timing import Failed, isolated, seconds_of

WORKLOADS = KERNELS | IRREGULAR | JOBS
TOOLS = ("polyc", "prange")

#: polyc loads its compiler on first use, and Numba sets itself up then. Both count here.
IN_A_NEW_PROCESS = "from benchmarks.suites.first import compile_seconds; print(compile_seconds(*{!r}))"


def increment(x):
    for i in prange(len(x)):
        x[i] += 1


def run(options: Options) -> Table:
    figures = ("polyc s", "prange s", "vs prange", "new polyc s", "new prange s", "new vs prange")
    table = Table(f"First calls, {options.size}", {"kernel": "", **dict.fromkeys(figures, ".2f")})
    table.notes.append('Each tool has compiled one small function before, except in the "new" processes.')
    names = options.select(WORKLOADS)
    if options.build_only:
        return table
    for tool in TOOLS:
        _compile(tool, increment, (np.ones(8),), options.threads)
    for name in names:
        table.add(_row(table, name, options))
    for heading in ("vs prange", "new vs prange"):
        table.hold(heading, [row[heading] for row in table.rows if heading in row], mean=1, least=0.5)
    return table


def compile_seconds(tool: str, name: str, size: Size, threads: int) -> float:
    """Neither the import of the tool nor the making of the arguments counts."""
    import_module("polyc.api.jitted" if tool == "polyc" else "numba")
    workload = WORKLOADS[name]
    return seconds_of(partial(_compile, tool, workload.function, workload.arguments(size), threads))


def _compile(tool: str, function, arguments: tuple, threads: int) -> None:
    if tool == "polyc":
        polyc.jit(function, threads=threads, cache=False).kernel(*arguments)
    else:
        numba = import_module("numba")
        jitted = numba.njit(with_prange(function, numba.prange), parallel=True, fastmath=True, error_model="numpy")
        jitted.compile(tuple(map(numba.typeof, arguments)))


def _row(table: Table, name: str, options: Options) -> dict:
    row: dict = {"kernel": name}
    for tool in TOOLS:
        task = tool, name, options.size, options.threads
        try:
            row[f"{tool} s"] = isolated(partial(compile_seconds, *task))
        except Failed as error:
            (table.failures if tool == "polyc" else table.notes).append(f"{name}, {tool}: {error}".splitlines()[0])
            return row
        command = [sys.executable, "-W", "ignore", "-c", IN_A_NEW_PROCESS.format(task)]
        row[f"new {tool} s"] = float(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    return row | {f"{kind}vs prange": row[f"{kind}prange s"] / row[f"{kind}polyc s"] for kind in ("", "new ")}
