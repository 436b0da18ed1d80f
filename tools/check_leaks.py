"""Call functions that use the heap many times, and show that memory and reference counts stay flat. Linux only.

python tools/check_leaks.py [CALLS]
"""

import gc
import mmap
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import polyc

#: The allocator may keep this much. Over a million calls, it is one byte for each.
MOST_GROWTH = 1 << 20


def inside(k: Any, position: Any) -> Any:
    """Its lists, dict and arrays stay inside the call."""
    rows = [np.full(size, 1.0) for size in k]
    table = {size: len(rows) for size in k}
    return rows[position[0]].sum() + len(table)


def across(items: Any, position: Any) -> Any:
    """It changes a list that was passed, and returns an array whose size comes from data."""
    items[0] += 1
    return np.full(items[position[0]], 1.0)


def resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def is_flat(function: Callable[..., Any], first: Any, calls: int) -> bool:
    """One call in ten ends in an exception."""
    jitted, good, bad = polyc.jit(function), np.array([1]), np.array([99])

    def state_after(count: int) -> tuple[int, list[int]]:
        for number in range(count):
            with suppress(IndexError):
                jitted(first, good if number % 10 else bad)
        return resident_bytes(), [sys.getrefcount(x) for x in (first, good, bad, good.dtype, np.dtype(float))]

    (before, references), (after, later) = state_after(5000), state_after(calls)
    changes = [new - old for old, new in zip(references, later)]
    print(f"{function.__name__}: {calls} calls, resident {after - before:+} bytes, references {changes}", flush=True)
    return after - before <= MOST_GROWTH and not any(changes)


if __name__ == "__main__":
    calls = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    sys.exit(not all([is_flat(inside, np.arange(1, 6), calls), is_flat(across, [1, 20, 3], calls)]))
