"""A function as the polyhedral model sees it."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from polyc.api.pictures.drawable import Drawable
from polyc.api.schedule import Cost, Origin, Schedule, Stats, checked_budget
from polyc.call import pickling
from polyc.driver import pipeline
from polyc.driver.choice import Choice
from polyc.driver.lock import compiling
from polyc.errors import ScheduleError
from polyc.frontend.interface import Translation
from polyc.hardware import Machine
from polyc.ir.printer import to_text
from polyc.poly import auto
from polyc.poly.auto.driver import DEFAULT_BUDGET
from polyc.poly.extraction.normalize import simplify
from polyc.poly.extraction.statements import scop_of
from polyc.poly.interop import foreign, openscop, views
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan, Step
from polyc.poly.schedule.serialization import as_text, is_for, replay, to_json


class Program(Drawable):
    """Statements, their instances and the dependences between them. `polyc.program` and `polyc.from_c` make one.

    `kernel_type` is what its schedules compile to. A `Kernel` has a program, so it is passed in, and not imported.
    With a `saved` schedule, the statements are in the form that it names.
    """

    _gallery = "program"

    def __init__(self, translation: Translation, kernel_type: Callable[..., Any], saved: str | None = None) -> None:
        self.translation = translation
        self.name = translation.function.name
        self._kernel_type = kernel_type
        self._job = pipeline.Job(translation.function, given=saved, use_records=False)

    @cached_property
    def statements(self) -> tuple[views.StatementView, ...]:
        """S0, S1, ... in source order, each with `.name`, `.line`, `.domain`, `.reads` and `.writes`."""
        with compiling():
            return views.statement_views(self._scop)

    @cached_property
    def dependences(self) -> tuple[views.DependenceView, ...]:
        """The value-based dependences: `.kind`, `.array`, `.source`, `.sink`, `.relation` and `.is_reduction`."""
        with compiling():
            return views.dependence_views(self._scop)

    @property
    def context(self) -> Any:
        """What is known of the size parameters, as an `isl.Set`."""
        with compiling():
            return views.context_of(self._scop)

    def schedule(self) -> Schedule:
        """The source order, with no steps."""
        return self._source_order

    def autoschedule(
        self,
        scheduler: str | Callable[[Program], Any] = "polyc",
        *,
        cost: Cost | None = None,
        machine: Machine | None = None,
        budget: float | None = DEFAULT_BUDGET,
        records: bool | None = None,
        options: Mapping[str, Any] | None = None,
        **more_options: Any,
    ) -> Schedule:
        """What `jit` would choose, made of ordinary steps.

        The search minimizes `cost` on `machine`, and hurries after `budget` nominal seconds. A tuning record is
        taken if there is one, unless `records` is False or, by default, a cost or a machine is given.

        With `scheduler="isl"`, ISL's scheduler picks the order, under `options` such as `serialize_sccs=True`. A
        function from a Program to an ISL schedule does the same. Either gives a bare order: see `Schedule.complete`.
        """
        start, options = self.schedule(), {**(options or {}), **more_options}
        if options and scheduler != "isl":
            raise ScheduleError(f'{", ".join(options)}: options are for ISL, with scheduler="isl"')
        if scheduler == "polyc":
            with_records = cost is None and machine is None if records is None else records
            return self._search(cost, start._machine(machine), checked_budget(budget), with_records)
        if scheduler != "isl" and not callable(scheduler):
            raise ScheduleError(f'the scheduler must be "polyc", "isl" or a function, not {scheduler!r:.80}')
        if cost is not None:
            raise ScheduleError("only polyc's scheduler takes a cost function; pass it to complete()")
        began = time.perf_counter()
        with compiling():
            tree = scheduler(self) if callable(scheduler) else foreign.isl_scheduler(self._scop, options)
            plan = foreign.from_isl(self._scop, tree)
        origin = Origin(machine and start._machine(machine), note="Another scheduler chose the order.")
        return Schedule(self, plan, start.stats.after("search", began), origin)

    def from_isl(self, tree: Any) -> Schedule:
        """The order of an `isl.Schedule`, an `isl.UnionMap` or their text. It is checked like any step."""
        stats, began = self.schedule().stats, time.perf_counter()
        with compiling():
            return Schedule(self, foreign.from_isl(self._scop, tree), stats.after("steps", began))

    def to_openscop(self) -> str:
        """The program in its source order, as OpenScop text."""
        return self.schedule().to_openscop()

    def from_openscop(self, text: str | bytes) -> Schedule:
        """The order that an OpenScop text for this program gives in its scatterings. It is checked like any step."""
        with compiling():
            return self.from_isl(openscop.read_schedule(self._scop, text))

    def replay(self, text: str | bytes) -> Schedule:
        """The schedule that `Schedule.to_json` wrote. Every step is checked again."""
        stats, began = self.schedule().stats, time.perf_counter()
        with compiling():
            program = self if is_for(self._scop, text) else Program(self.translation, self._kernel_type, as_text(text))
            return Schedule(program, replay(program._scop, text), stats.after("steps", began))

    def __str__(self) -> str:
        return to_text(self.translation.function)

    def __repr__(self) -> str:
        return f"<polyc.Program {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """The globals that it has read go with it, as constants."""
        return _restore, (pickling.dumps(replace(self.translation, lookups=())), self._kernel_type)

    def _search(self, cost: Cost | None, machine: Machine, budget: float | None, with_records: bool) -> Schedule:
        start = self.schedule()
        job = pipeline.Job(self.translation.function, machine, use_records=with_records)
        if job.record is None:
            job = self._job.branch(machine, cost=start._on_plans(cost, machine), budget=budget)
        chosen, program = job.output("schedule"), self
        if job.output("normalize") != self._job.output("normalize"):
            program = Program(self.translation, self._kernel_type, job.choice().steps)
        seconds = {**start.stats.seconds, "search": job.seconds["schedule"]}
        stats = Stats(seconds, chosen.out_of_budget, chosen.from_record)
        return Schedule(program, chosen.plan, stats, Origin(machine, chosen.decisions))

    def _as_written(self, steps: tuple[Step, ...]) -> Schedule | None:
        """These steps on the statements as they are written, which have loops that the normal form may lack."""
        program = self._written_form
        if program is None or (plan := Plan.source_order(program._scop).attempt(*steps)) is None:
            return None
        return Schedule(program, plan, Stats())

    @cached_property
    def _written_form(self) -> Program | None:
        """None if this program has that form already."""
        written = simplify(self.translation.function)
        if written == self._job.output("normalize"):
            return None
        return Program(self.translation, self._kernel_type, to_json(scop_of(written), ()))

    def _recall(self, choice: Choice, machine: Machine) -> Schedule:
        """The schedule of a compiled kernel, with the reasons that were kept with its code."""
        if choice.steps is None:  # it was too intricate to analyse
            return self.schedule()
        replayed = self.replay(choice.steps)
        stats = Stats(replayed.stats.seconds, choice.out_of_budget, choice.from_record)
        decisions = tuple(auto.Decision(subject, tuple(map(tuple, options))) for subject, options in choice.decisions)
        return Schedule(replayed.program, replayed._plan, stats, Origin(machine, decisions))

    @property
    def _scop(self) -> Scop:
        return self._job.output("model")

    @cached_property
    def _source_order(self) -> Schedule:
        with compiling():
            plan = Plan.source_order(self._scop)
        return Schedule(self, plan, Stats({"model": sum(self._job.seconds.values())}))


def _restore(translation: bytes, kernel_type: Callable[..., Any]) -> Program:
    return Program(pickle.loads(translation), kernel_type)
