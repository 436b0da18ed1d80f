"""The memory that each kernel uses beyond its arguments (Linux only)."""

import ctypes
import re
from functools import partial
from pathlib import Path

from benchmarks.checking import check_arguments, copies
from benchmarks.comparison import enter
from benchmarks.contest import Contest
from benchmarks.kernels import KERNELS
from benchmarks.kernels.workload import array_bytes
from benchmarks.options import Options
from benchmarks.table import Goal, Table
from benchmarks.timing import Failed, isolated

BYTES_PER_THREAD = 16e6


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def _scratch_bytes(contest: Contest, outputs: dict, threads: int) -> int:
    """How far the first call raises the resident set. That includes thread stacks and the kernel's local arrays."""
    arguments = copies(contest.inputs)
    call = contest.prepare("polyc", arguments, threads)
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)  # or the kernel could reuse, unseen, pages that the compiler has freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_bytes("VmRSS")
    call()
    peak = _status_bytes("VmHWM")
    check_arguments(arguments, contest.inputs, outputs)
    return max(0, peak - before)


def run(options: Options) -> Table:
    columns = {"kernel": "", "arrays MB": ".1f", "scratch MB": ".1f", "allowed MB": ".1f", "share": ".2f"}
    table = Table(f"Scratch memory, {options.size}", columns)
    for name in options.select(KERNELS):
        contest = Contest(KERNELS[name], options.size)
        if options.build_only:
            enter(table, name, contest, "polyc", options.threads, options)
            continue
        try:
            scratch = isolated(partial(_scratch_bytes, contest, contest.outputs, options.threads))
        except Failed as error:
            table.failures.append(f"{name}, polyc: {error}")
            continue
        arrays = array_bytes(contest.inputs)
        allowed = arrays + BYTES_PER_THREAD * options.threads
        table.add(dict(zip(columns, (name, arrays / 1e6, scratch / 1e6, allowed / 1e6, scratch / allowed))))
    largest = None if table.failures else max((row["share"] for row in table.rows), default=None)
    table.goals.append(Goal("largest share of the allowance", largest, 1, at_most=True))
    return table
