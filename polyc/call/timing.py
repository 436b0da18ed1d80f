"""Timing a kernel on copies of its arguments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

#: Calls are timed in batches that last about this long, so that the clock's own cost does not count.
_BATCH_SECONDS = 20e-6
_FEWEST_BATCHES = 3


@dataclass(frozen=True)
class Timing:
    """`seconds` is the time of the fastest call, which noise disturbs least."""

    seconds: float
    median: float
    calls: int

    def __float__(self) -> float:
        return self.seconds

    def __str__(self) -> str:
        return f"{_duration(self.seconds)} at best, {_duration(self.median)} median, over {self.calls} calls"


def measure(call: Callable[[], Any], reset: Callable[[], None], seconds: float = 0.25) -> Timing:
    """`reset` runs before each batch, untimed: a kernel that works in place would otherwise drift to zero or NaN."""

    def batch(calls: int) -> float:
        reset()
        began = perf_counter()
        for _ in range(calls):
            call()
        return (perf_counter() - began) / calls

    batch(1)
    deadline = perf_counter() + seconds
    first = batch(1)
    calls = max(1, int(_BATCH_SECONDS / max(first, 1e-7)))
    times = [first]
    while len(times) < _FEWEST_BATCHES or perf_counter() < deadline:
        times.append(batch(calls))
    return Timing(min(times), float(np.median(times)), 1 + calls * (len(times) - 1))


def _duration(seconds: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= pair[1]), ("ns", 1e-9))
    return f"{seconds / scale:.3g} {unit}"
