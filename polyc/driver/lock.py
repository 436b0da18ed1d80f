"""One compilation at a time: neither ISL nor LLVM may be entered by two threads at once."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from polyc.errors import UnsupportedError

T = TypeVar("T")

#: The passes recurse, a few frames for each level of a tree. See `limits.MOST_DEPTH`.
_RECURSION_LIMIT = 10_000
#: The passes make millions of short-lived nodes and few cycles, and each full collection walks the user's heap too.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

_lock = threading.RLock()
_workers: list[threading.Thread] = []


@contextmanager
def compiling() -> Iterator[None]:
    """Hold the compiler, with room to recurse and fewer pauses for garbage."""
    with _lock:
        limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        gc.set_threshold(thresholds[0] and max(thresholds[0], _OBJECTS_BETWEEN_COLLECTIONS), *thresholds[1:])
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        try:
            yield
        except RecursionError:
            raise UnsupportedError(
                "the program nests too deeply to compile; split it into simpler statements"
            ) from None
        finally:
            sys.setrecursionlimit(limit)
            gc.set_threshold(*thresholds)


def interruptibly(work: Callable[[], T]) -> T:
    """Do work that stays long in native code on another thread, so that Ctrl-C reaches this one meanwhile.

    Work that is interrupted runs to its end unobserved, and the next waits for it.
    """
    outcome: dict[str, Any] = {}
    finished = threading.Event()

    def run() -> None:
        try:
            outcome["value"] = work()
        except BaseException as error:
            outcome["error"] = error
        finished.set()

    with _lock:
        _wait_for_workers()
        worker = threading.Thread(target=run, name="polyc compiler")
        try:
            worker.start()
        except RuntimeError:  # the interpreter is shutting down, or may start no more threads
            return work()
        _workers.append(worker)
        while not finished.wait(0.1):  # the signal may have been delivered to another thread
            pass
        _wait_for_workers()
    if "error" in outcome:
        raise outcome.pop("error")
    return outcome["value"]


def _wait_for_workers() -> None:
    while _workers:
        _workers[-1].join()
        _workers.pop()


def _before_fork() -> None:
    """A child must not inherit a compilation that is half done."""
    _lock.acquire()
    _wait_for_workers()


os.register_at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release)
