"""Time a call, and keep contestants out of each other's way."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, cycle
from time import perf_counter, sleep
from typing import TypeVar

T = TypeVar("T")

#: A call that takes longer than this is timed once.
LONG_SECONDS = 1.0
#: Long enough for a contestant's idle threads to stop spinning.
_PAUSE_SECONDS = 0.15
_TURNS = 8


class Failed(Exception):
    """An isolated job raised an exception, or its process died."""


class OutOfTime(Failed):
    """An isolated job ran into its `time_limit`."""


def seconds_of(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def best_seconds(
    call: Callable[[], object], reset: Callable[[], object] | None = None, *, budget: float = 0.3, least: int = 3
) -> float:
    """The fastest of at least `least` calls, repeated for `budget` seconds. `reset` runs before each, untimed."""
    deadline = perf_counter() + budget
    samples: list[float] = []
    while len(samples) < least or perf_counter() < deadline:
        if reset:
            reset()
        samples.append(seconds_of(call))
        if min(samples) > LONG_SECONDS:
            break
    return min(samples)


def alternately(*calls: Callable[[], object], reset: Callable[[], object] | None = None) -> list[float]:
    """The best time of each. Taking turns exposes all alike to whatever else the computer is doing."""

    def turn(call: Callable[[], object]) -> float:
        sleep(_PAUSE_SECONDS)
        return best_seconds(call, reset, budget=0.2, least=2)

    return [min(times) for times in zip(*([turn(call) for call in calls] for _ in range(_TURNS)))]


def spread_threads() -> None:
    """Pin this process's threads to different CPUs. Linux may else leave two on one, which halves a peer's speed."""
    cpus, own = sorted(os.sched_getaffinity(0)), threading.get_native_id()
    others = [int(task) for task in os.listdir("/proc/self/task") if int(task) != own]
    if others and len(cpus) > 1:
        for task, cpu in zip([own, *others], chain(cpus[:1], cycle(cpus[1:]))):
            os.sched_setaffinity(task, {cpu})


def isolated(job: Callable[[], T]) -> T:
    """Run `job` in a forked process, and return its result, which must pickle.

    Whatever a contestant leaves behind ends with that process: threads that spin while idle (OpenMP, OpenBLAS, polyc),
    the flush-to-zero mode that `-ffast-math` libraries set on loading, or a crash.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        try:
            sender.send((job(), None))
        except Exception as error:
            sender.send((None, f"{type(error).__name__}: {error}"))

    sys.stdout.flush()
    process = context.Process(target=work)
    process.start()
    sender.close()
    try:
        result, problem = receiver.recv()
    except EOFError:
        process.join()
        if process.exitcode == -signal.SIGALRM:
            raise OutOfTime from None
        raise Failed(f"the process ended with status {process.exitcode}") from None
    finally:
        process.kill()
        process.join()
        receiver.close()
    if problem:
        raise Failed(problem)
    return result


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Inside `isolated`: end the process after this long. Nothing gentler interrupts native code."""
    handler = signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
