"""The road from a front end's function to machine code, as one list of stages.

Whatever models, schedules or compiles a function makes a `Job` of it, and asks for the output of one stage.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

from polyc.backend import codegen
from polyc.backend.emit import Emitted, emit
from polyc.driver import saved_schedules
from polyc.driver.choice import Choice
from polyc.driver.lock import compiling, interruptibly
from polyc.hardware import Machine
from polyc.ir import Function
from polyc.ir.analysis.verifier import verify
from polyc.ir.printer import to_text
from polyc.poly import auto, lowering, sets
from polyc.poly.auto.driver import DEFAULT_BUDGET
from polyc.poly.auto.large_sizes import has_threads, larger_estimates
from polyc.poly.extraction.statements import scop_of
from polyc.poly.interop import isl_trees, views
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan
from polyc.poly.schedule import serialization
from polyc.poly.schedule.marked_loops import requested_plan
from polyc.vector import vectorize

#: ISL's operations in one stage, after which a job that may give up does. The search has a budget of its own.
_STAGE_BUDGET = 15_000_000

#: What is shown for the model and the schedule of a function that has neither.
AS_WRITTEN = "none: the loops are compiled as they are written"


@dataclass(frozen=True)
class Chosen(auto.Outcome):
    """The output of the stage "schedule"."""

    from_record: bool = False


def normalized(job: Job) -> Function:
    """The normal form, or the form that the caller's saved schedule or a tuning record names."""
    if job.record:
        return job.record.function
    return saved_schedules.form_for(job.function, job.given if isinstance(job.given, str) else None)


def choose_plan(job: Job) -> Chosen:
    """The first that there is of: the caller's plan, a tuning record, the loops' own marks, and the search's result.

    The first three may leave the loops inside an opaque statement open, and the search then decides just those.
    """
    scop, machine = job.output("model"), job.machine
    if job.given is not None:
        given = job.given if isinstance(job.given, Plan) else serialization.replay(scop, job.given)
        plan = auto.schedule_children(given, machine).plan
        plan.verify()
        return Chosen(plan)
    recorded = job.record.plan if job.record else None
    if start := recorded or requested_plan(job.function.body, scop):
        outcome = auto.schedule_children(start, machine)
    else:
        outcome = _searched(job)
    return Chosen(outcome.plan, outcome.decisions, outcome.out_of_budget, from_record=recorded is not None)


def _searched(job: Job) -> auto.Outcome:
    """The search's result at the example sizes; or at larger ones, if only those bring threads."""
    scop, machine = job.output("model"), job.machine
    outcome = auto.autoschedule(scop, machine, job.cost, job.budget)
    if job.threads_by_size and (estimates := larger_estimates(job.function, outcome.plan, machine)):
        larger = scop_of(replace(job.output("normalize"), estimates=tuple(estimates.items())))
        other = auto.autoschedule(larger, machine, job.cost, job.budget)
        if has_threads(other.plan) and (plan := Plan.source_order(scop).attempt(*other.plan.steps)):
            return replace(other, plan=plan)
    return outcome


def _machine_code(job: Job) -> codegen.ObjectCode:
    emitted = job.output("llvm")
    return interruptibly(lambda: codegen.compile_emitted(emitted, job.function.params, job.machine))


STAGES: tuple[tuple[str, Callable[[Job], Any]], ...] = (
    ("source", lambda job: job.function),
    ("normalize", normalized),
    ("model", lambda job: job.record.source if job.record else scop_of(job.output("normalize"))),
    ("schedule", choose_plan),
    ("loops", lambda job: lowering.lower(job.function, job.output("schedule").plan, job.machine)),
    ("vectors", lambda job: vectorize(job.output("loops"), job.machine)),
    ("llvm", lambda job: emit(job.output("vectors"), job.machine, job.symbol)),
    ("asm", _machine_code),
)
STAGE_NAMES = tuple(name for name, _ in STAGES)

#: These depend on the function alone, so all its schedules share them.
_SHARED_STAGES = STAGE_NAMES[: STAGE_NAMES.index("schedule")]


@dataclass(eq=False)
class Job:
    """One function on its way through the stages. Each runs once, when its output or a later one is first needed."""

    function: Function
    machine: Machine = field(default_factory=Machine)
    #: The plan to follow, or its steps as JSON. Without one polyc chooses, by the next three fields.
    given: Plan | str | None = None
    use_records: bool = True
    cost: auto.CostFunction | None = None
    budget: float | None = DEFAULT_BUDGET
    #: Whether loops that are too intricate for ISL are compiled as they are written, with a warning.
    may_give_up: bool = False
    #: Whether each call will choose its threads by its sizes, so that small examples need not rule threads out.
    threads_by_size: bool = False
    symbol: str = codegen.ENTRY
    #: The time of each stage that this job has run.
    seconds: dict[str, float] = field(default_factory=dict, init=False)
    _outputs: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def record(self) -> saved_schedules.Recorded | None:
        """The tuning record that decides the schedule."""
        with compiling():
            is_wanted = self.use_records and self.given is None
            return saved_schedules.recorded(self.function, self.machine) if is_wanted else None

    def output(self, stage: str) -> Any:
        if stage not in self._outputs:
            with compiling():
                for name, function in STAGES[: STAGE_NAMES.index(stage) + 1]:
                    if name not in self._outputs:
                        self._run(name, function)
        return self._outputs[stage]

    def text(self, stage: str) -> str:
        """A stage's output, for people to read. LLVM's IR is shown after LLVM has optimized it."""
        with compiling():
            if stage == "asm":
                return codegen.assembly_text(self.output("vectors"), self.machine)
            match self.output(stage):
                case Function() as function:
                    return to_text(function)
                case Scop() as scop:
                    return _model_text(scop)
                case Chosen(plan=plan):
                    steps = [f".{step}" for step in plan.steps] or ["no steps: this is the source order"]
                    return "\n".join([*steps, "", self.isl_text()])
                case Emitted():
                    return codegen.llvm_text(self.output("vectors"), self.machine)
            return AS_WRITTEN

    def isl_text(self) -> str:
        """The schedule as an ISL tree."""
        chosen = self.output("schedule")
        with compiling():
            return AS_WRITTEN if chosen is None else str(isl_trees.to_isl(chosen.plan.scop, chosen.plan.tree))

    def choice(self) -> Choice:
        """What to keep with the code. A caller's steps are kept as they were given."""
        if isinstance(self.given, str):
            return Choice(self.given)
        chosen = self.output("schedule")
        if chosen is None:
            return Choice()
        with compiling():
            steps = serialization.to_json(self.output("model"), (self.given or chosen.plan).steps)
        return Choice(steps, tuple(map(astuple, chosen.decisions)), chosen.out_of_budget, chosen.from_record)

    def branch(self, machine: Machine, **fields: Any) -> Job:
        """A job for another schedule of the same model. A tuning record brings a model of its own, so none is used."""
        job = Job(self.function, machine, use_records=False, **fields)
        job._outputs.update({name: self.output(name) for name in _SHARED_STAGES})
        return job

    def leave_as_written(self) -> Job:
        """Skip the polyhedral stages."""
        source = self.output("source")
        self._outputs.update(normalize=source, model=None, schedule=None, loops=source)
        return self

    def _run(self, name: str, function: Callable[[Job], Any]) -> None:
        began = time.perf_counter()
        try:
            with sets.budget(_STAGE_BUDGET) if self.may_give_up else nullcontext():
                output = function(self)
        except sets.OutOfBudget:
            if not self.may_give_up:
                raise
            cause = f"{self.function.name} is too intricate to analyse"
            warnings.warn(f"{cause}, so its loops are compiled as they are written", RuntimeWarning, stacklevel=2)
            self.leave_as_written()
        else:
            if isinstance(output, Function):
                verify(output)
            self._outputs[name] = output
        self.seconds[name] = time.perf_counter() - began


def _model_text(scop: Scop) -> str:
    lines = [f"context: {views.context_of(scop)}"]
    for statement in views.statement_views(scop):
        lines += ["", f"{statement.name}: {statement.text}"]
        lines += [f"  {part}: {getattr(statement, part)}" for part in ("domain", "reads", "writes")]
    return "\n".join(lines)
