"""Find a faster schedule by measuring."""

from __future__ import annotations

import os
import queue
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import suppress
from functools import cached_property
from math import inf
from numbers import Real
from random import Random
from typing import Any

from tqdm import tqdm

from polyc.api import programs, python_programs, trials
from polyc.api.jitted import Jitted
from polyc.api.kernel import Kernel
from polyc.api.schedule import Origin, Schedule
from polyc.call import pickling
from polyc.driver import calibration, pipeline, tuning_records
from polyc.driver.lock import compiling
from polyc.driver.settings import checked_threads
from polyc.ir import FloatMode
from polyc.poly import auto
from polyc.poly.auto import neighbours
from polyc.poly.cost import estimate
from polyc.poly.plan import Plan
from polyc.poly.schedule import serialization

#: The share of the time that is kept for measuring the best few again, in turns, and how many they are.
_FINAL_SHARE, _FINALISTS = 0.15, 4

#: Another schedule must beat the automatic one by this factor, so that noise does not choose.
_MARGIN = 0.98

#: A neighbour is not measured if its estimate is worse than its parent's by this factor.
_UNPROMISING = 1.5

#: After this many neighbours in a row that are illegal or not new, there is nothing left to try.
_PATIENCE = 200


def tune(
    fn_or_program: Callable[..., Any] | programs.Program,
    /,
    *args: Any,
    seconds: float = 30,
    executor: Executor | None = None,
    threads: int | None = None,
    strict: bool | None = None,
    fastmath: bool | None = None,
    record: bool = True,
    progress: bool = True,
    **kwargs: Any,
) -> Schedule:
    """The fastest schedule measured on these arguments in about so many `seconds`.

    Each candidate runs on copies of the arguments, and its result is checked. Ctrl-C ends the search with the best
    so far. With `record`, `jit` uses the winner from then on, for these sizes, this CPU and this number of threads.
    An `executor`'s workers compile and measure; they should have cores of their own, of the same kind as this one's.
    """
    began = time.perf_counter()
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 <= float(seconds) < inf:
        raise ValueError(f"seconds must be a number that is not negative, not {seconds!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r:.80}")
    mode = None if strict is None and fastmath is None else FloatMode.of(bool(strict), bool(fastmath))
    program, threads = _subject(fn_or_program, args, kwargs, mode, checked_threads(threads))
    search = _Search(program, args, kwargs, threads, began, float(seconds))
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(desc=f"tuning {program.name}", total=1, bar_format=layout, disable=not progress, mininterval=0.5) as bar:
        with suppress(KeyboardInterrupt):
            search.run(executor, bar)
    steps = search.winner()
    if record and steps in search.times:
        try:
            tuning_records.write(program.translation.function, search.machine, steps, search.measured[steps])
        except OSError as error:
            warnings.warn(f"the tuning record of {program.name} could not be kept: {error}", stacklevel=2)
        if isinstance(fn_or_program, Jitted):
            fn_or_program._drop_kernels()
    return search.as_schedule(steps)


def _subject(
    given: Any, args: tuple[Any, ...], kwargs: dict[str, Any], mode: FloatMode | None, threads: int | None
) -> tuple[programs.Program, int | None]:
    """The program and the threads. A jitted function and a kernel bring their own settings."""
    if isinstance(given, Kernel):
        given, threads = given.program, threads or given.threads
    if isinstance(given, programs.Program):
        if mode not in (None, given.translation.function.mode):
            raise ValueError("a program has its mode from the start; pass strict= or fastmath= to polyc.program")
        return given, threads
    if isinstance(given, Jitted):
        mode, threads = given._mode if mode is None else mode, threads or given._threads
    strict, fastmath = mode is FloatMode.STRICT, mode is FloatMode.FAST
    return python_programs.program(given, *args, strict=strict, fastmath=fastmath, **kwargs), threads


class _Search:
    """Measure the estimate's best candidates, and climb from the fastest by small edits. Each goes by its JSON."""

    def __init__(
        self,
        program: programs.Program,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        threads: int | None,
        began: float,
        seconds: float,
    ) -> None:
        self.program, self.began, self.seconds = program, began, seconds
        self.machine, self.source = calibration.machine(threads), program.schedule()._plan
        self.plans: dict[str, Plan] = {}
        self.times: dict[str, float] = {}
        self.first = program.autoschedule(machine=self.machine, records=False)
        self.automatic = self._named(self.first._plan)
        self.bench = trials.Bench(program, args, kwargs, self.machine.cores, self.automatic)
        self.finalists: dict[str, float] = {}

    def run(self, executor: Executor | None, bar: tqdm) -> None:
        self._start()
        candidates = self._candidates()
        results = self._shared(executor, candidates) if executor else ((c, self._trial(c)) for c in candidates)
        for steps, trial in results:
            self._note(steps, trial)
            best = self.times[self._ranking()[0]]
            status = (
                f"{len(self.times)} tried, best {best * 1e3:.3g} ms, {self.times[self.automatic] / best:.2f}x automatic"
            )
            bar.set_postfix_str(status, refresh=False)
            bar.update(min(self._spent(), 1) - bar.n)
        self._final()
        bar.update(1 - bar.n)

    @property
    def measured(self) -> dict[str, float]:
        return {**self.times, **self.finalists}

    def winner(self) -> str:
        times = self.finalists or self.times
        return min(times, key=lambda c: times[c] * (_MARGIN if c == self.automatic else 1), default=self.automatic)

    def as_schedule(self, steps: str) -> Schedule:
        automatic, times = self.first, self.measured
        stats = automatic.stats.after("tuning", self.began + sum(automatic.stats.seconds.values()))
        note = f"Tuned: the fastest of {len(times)} schedules measured"
        if steps in times and self.automatic in times:
            note += f", at {times[steps] * 1e3:.3g} ms; the automatic one took {times[self.automatic] * 1e3:.3g} ms"
        decisions = automatic._origin.decisions if steps == self.automatic else ()
        return Schedule(self.program, self.plans[steps], stats, Origin(self.machine, decisions, f"{note}."))

    def _start(self) -> None:
        """The automatic schedule is the reference, once it has agreed with the source order if that is quick enough."""
        plain = self._named(self.source)
        if self._estimate(plain) < self.seconds / 20:
            self.bench.reference = plain
        self._note(self.automatic, self._trial(self.automatic))
        if self.times[self.automatic] < inf:
            self.bench.reference = self.automatic
        else:
            self._note(plain, self._trial(plain))
        record = pipeline.Job(self.program.translation.function, self.machine).record
        if record and record.function == self.program._job.output("normalize"):
            with compiling():
                plan = auto.schedule_children(record.plan, self.machine).plan
            if (steps := self._named(plan)) not in self.times:
                self._note(steps, self._trial(steps))

    def _candidates(self) -> Iterator[str]:
        """Two runners-up for each neighbour, while they last."""
        outcome = auto.Outcome(self.first._plan, self.first._origin.decisions)
        runners_up = neighbours.runners_up(self.source.scop, self.machine, outcome, self.seconds / 4)
        random, seen, misses = Random(0), {*self.times}, 0
        while self._spent() < 1 - _FINAL_SHARE and misses < _PATIENCE:
            with compiling():
                plan = (next(runners_up, None) if random.random() < 0.67 else None) or self._neighbour(random)
            misses += 1
            if plan and (steps := self._named(plan)) not in seen:
                seen.add(steps)
                misses = 0
                yield steps

    def _neighbour(self, random: Random) -> Plan | None:
        ranking = self._ranking()
        parent = ranking[min(int(random.expovariate(1)), len(ranking) - 1)]
        plan = neighbours.neighbour(self.source, self.plans[parent], self.machine, random)
        return plan if plan and estimate(plan, self.machine).seconds <= _UNPROMISING * self._estimate(parent) else None

    def _shared(self, executor: Executor, candidates: Iterator[str]) -> Iterator[tuple[str, trials.Trial]]:
        """Keep the workers busy until the time is up. Trials that are still running then are abandoned."""
        token, finished = os.urandom(8).hex(), queue.SimpleQueue[Future[Any]]()
        pending: dict[Future[Any], str] = {}
        most = _most_pending(executor)

        def submit(steps: str, bench: bytes | None) -> None:
            future = executor.submit(trials.remote_trial, token, bench, steps, self._limit())
            pending[future] = steps
            future.add_done_callback(finished.put)

        try:
            while self._spent() < 1 - _FINAL_SHARE:
                if len(pending) < most and finished.empty() and (steps := next(candidates, None)):
                    submit(steps, None)
                    continue
                if not pending:
                    return
                with suppress(queue.Empty):
                    future = finished.get(timeout=0.1)
                    steps = pending.pop(future)
                    if (trial := future.result()) is None:
                        submit(steps, self._pickled_bench)
                    else:
                        yield steps, trial
        finally:
            for future in pending:
                future.cancel()
            trials.forget(token)

    @cached_property
    def _pickled_bench(self) -> bytes:
        return pickling.dumps(self.bench)

    def _final(self) -> None:
        """One lucky measurement should not win, nor one from a faster worker. So the best few run again here."""
        finalists = dict.fromkeys([self._ranking()[0], self.automatic, *self._ranking()[:_FINALISTS]], inf)
        for round_number in range(10 if len(finalists) > 1 else 0):
            for position, steps in enumerate(finalists):
                if self._spent() < 1 or (round_number == 0 and position < 2):
                    if self.times[steps] < inf:
                        finalists[steps] = min(finalists[steps], self.bench.seconds(steps))
            self.finalists = {steps: seconds for steps, seconds in finalists.items() if seconds < inf}

    def _note(self, steps: str, trial: trials.Trial) -> None:
        self.times[steps] = trial.seconds
        if trial.mismatch and list(self.times.values()).count(inf) == 1:
            cause = "is the computation sensitive to rounding? strict=True keeps the order of sums"
            warnings.warn(f"tuning drops the schedules whose result differs ({cause})\n{trial.mismatch}", stacklevel=2)

    def _trial(self, steps: str) -> trials.Trial:
        return self.bench.trial(steps, self._limit())

    def _limit(self) -> float:
        """A first run is slower than the rest, by the time that it takes to load code and data and to wake threads."""
        return 2 * min(self.times.values(), default=inf) + 0.01

    def _ranking(self) -> list[str]:
        return sorted((steps for steps in self.times if self.times[steps] < inf), key=self.times.__getitem__)

    def _named(self, plan: Plan) -> str:
        with compiling():
            steps = serialization.to_json(self.source.scop, plan.steps)
        self.plans.setdefault(steps, plan)
        return steps

    def _estimate(self, steps: str) -> float:
        with compiling():
            return estimate(self.plans[steps], self.machine).seconds

    def _spent(self) -> float:
        """The share of the time that has gone."""
        return (time.perf_counter() - self.began) / self.seconds if self.seconds else inf


def _most_pending(executor: Executor) -> int:
    """One more than the workers, where the executor tells: the standard library's do, and so does Dask's."""
    client: Any = getattr(executor, "_client", None)
    workers = len(client.nthreads()) if hasattr(client, "nthreads") else getattr(executor, "_max_workers", 8)
    return workers + 1
