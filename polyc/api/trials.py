"""Compile, check and time one candidate schedule, in this process or in a worker."""

from __future__ import annotations

import pickle
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any

from polyc.api.kernel import Kernel
from polyc.api.programs import Program
from polyc.call import comparison
from polyc.errors import MismatchError

#: The time for which a promising candidate is measured.
_SECONDS = 0.06

#: Workers that are threads of one process take turns, or they would time one another.
_measuring = threading.Lock()

#: In a worker: the bench of the latest search, under its token.
_benches: dict[str, Bench] = {}


@dataclass(frozen=True)
class Trial:
    """`seconds` is infinite for a candidate whose result was wrong, and `mismatch` then says how."""

    seconds: float
    mismatch: str | None = None


@dataclass
class Bench:
    """A program with its arguments, which are only ever copied. Results must match those of schedule `reference`."""

    program: Program
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    threads: int
    reference: str
    _kernels: dict[str, Kernel] = field(default_factory=dict)

    def trial(self, steps: str, limit: float = inf) -> Trial:
        """Check a schedule, and time it. One whose first run takes longer than `limit` is not run again."""
        with _measuring:
            kernel, reference = self.kernel(steps), self.kernel(self.reference)
            durations: list[float] = []

            def call(which: Kernel, copies: tuple[Any, ...]) -> Any:
                args, kwargs = which._binder.unbind(copies)
                began = time.perf_counter()
                try:
                    return which(*args, **kwargs)
                finally:
                    durations.extend([time.perf_counter() - began] if which is kernel else [])

            operands = kernel._admit(self.args, self.kwargs)[0][: len(kernel._binder.names)]
            try:
                if kernel is not reference:
                    contract = kernel._executable.contract
                    comparison.check(
                        contract, operands, partial(call, kernel), partial(call, reference), "the reference"
                    )
            except MismatchError as error:
                return Trial(inf, str(error))
            return Trial(durations[0] if durations and durations[0] > limit else self.seconds(steps))

    def seconds(self, steps: str) -> float:
        return self.kernel(steps)._bench(self.args, self.kwargs, _SECONDS).seconds

    def kernel(self, steps: str) -> Kernel:
        """Candidates stay out of the cache on disk."""
        if steps not in self._kernels:
            self._kernels[steps] = Kernel(self.program.translation, self.program.replay(steps), self.threads, False)
        return self._kernels[steps]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kernels": {}}


def remote_trial(token: str, bench: bytes | None, steps: str, limit: float) -> Trial | None:
    """What an executor runs. The arguments are large, so they are sent only after a worker has answered None."""
    if bench is not None and token not in _benches:
        _benches.clear()
        _benches[token] = pickle.loads(bench)
    found = _benches.get(token)
    return found.trial(steps, limit) if found else None


def forget(token: str) -> None:
    """Free the arguments that workers in this process hold."""
    _benches.pop(token, None)
