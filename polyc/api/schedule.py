"""An order in which to run a program."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Protocol

from polyc.api.pictures.drawable import Drawable
from polyc.driver import calibration, pipeline
from polyc.driver.lock import compiling
from polyc.driver.settings import checked_threads
from polyc.errors import IllegalScheduleError, ScheduleError
from polyc.frontend.interface import Translation
from polyc.hardware import Machine
from polyc.ir import Function
from polyc.ir.printer import to_text
from polyc.poly import auto, steps
from polyc.poly.analysis.legality import element_bytes
from polyc.poly.auto import CostFunction, Decision, completion, explanation
from polyc.poly.auto.driver import DEFAULT_BUDGET
from polyc.poly.cost import Estimate, estimate
from polyc.poly.interop import isl_trees, openscop, views
from polyc.poly.plan import Plan, Step
from polyc.poly.schedule import serialization
from polyc.poly.schedule.moves import legal_moves
from polyc.poly.schedule.repairs import apply_or_advise
from polyc.poly.steps.fields import KINDS, checked


class Schedulable(Protocol):
    """What a schedule needs of its `Program`."""

    name: str
    translation: Translation
    _job: pipeline.Job
    _kernel_type: Callable[..., Any]

    @property
    def statements(self) -> tuple[views.StatementView, ...]: ...

    def replay(self, text: str | bytes) -> Schedule: ...

    def _as_written(self, steps: tuple[Step, ...]) -> Schedule | None: ...


@dataclass(frozen=True)
class Stats:
    """The `seconds` spent in each phase of making a schedule, and whether a budget or a tuning record decided it."""

    seconds: Mapping[str, float] = field(default_factory=dict)
    out_of_budget: bool = False
    from_record: bool = False

    def after(self, phase: str, began: float, out_of_budget: bool = False) -> Stats:
        seconds = {**self.seconds, phase: self.seconds.get(phase, 0.0) + time.perf_counter() - began}
        return Stats(seconds, self.out_of_budget or out_of_budget, self.from_record)


@dataclass(frozen=True)
class Origin:
    """For `explain`: the machine that a schedule was made for, the scheduler's decisions, and a word on the rest."""

    machine: Machine | None = None
    decisions: tuple[Decision, ...] = ()
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class ScheduleEstimate(Estimate, Drawable):
    """An estimate, with what places it under a roof: the machine, and the size of the program's elements."""

    _gallery = "estimate"

    name: str = field(repr=False, compare=False)
    machine: Machine = field(repr=False, compare=False)
    element_bytes: int = field(repr=False, compare=False)


@dataclass(frozen=True)
class Refusal(Drawable):
    """An illegal step, with its error."""

    _gallery = "refusal"

    schedule: Schedule
    step: Step
    error: IllegalScheduleError


class Schedule(Drawable):
    """Immutable: each step returns a new schedule, or raises IllegalScheduleError.

    A loop is named by its source variable. Where that is ambiguous, `"S1.j"` is the loop `j` around statement `S1`.
    """

    _gallery = "schedule"

    def __init__(self, program: Schedulable, plan: Plan, stats: Stats, origin: Origin | None = None) -> None:
        self.program = program
        self.stats = stats
        self._plan = plan
        self._origin = origin or Origin()
        #: Where each step that `moves` has found leads.
        self._moves: dict[Step, Plan] = {}

    # The order of the loops

    def tile(self, sizes: Mapping[str, int]) -> Schedule:
        """`tile({"i": 32, "j": 32})` puts new loops `i_tile` and `j_tile` outside `i` and `j`."""
        return self._take(steps.Tile, sizes)

    def diamond(self, time: str, space: str, size: int) -> Schedule:
        """Tile a stencil with diamonds `size` cells wide. Of the two new loops, the inner one can run in parallel."""
        return self._take(steps.Diamond, time, space, size)

    def register_tile(
        self, rows: str, columns: str, over: str, height: int | None = None, vectors: int | None = None
    ) -> Schedule:
        """Keep `height` rows by `vectors` vectors in registers while the loop `over` adds to them.

        By default the tile is as large as this computer's registers allow.
        """
        shape = (height, vectors)
        best = calibration.machine().register_tile if None in shape else shape
        return self._take(
            steps.RegisterTile, rows, columns, over, *(b if n is None else n for n, b in zip(shape, best))
        )

    def interchange(self, first: str, second: str) -> Schedule:
        """Swap two loops."""
        return self._take(steps.Interchange, first, second)

    def reorder(self, *loops: str) -> Schedule:
        """Permute loops among the places that they hold. The outermost comes first."""
        return self._take(steps.Reorder, loops)

    def skew(self, loop: str, by: str, factor: int = 1) -> Schedule:
        """`loop` becomes `loop + factor * by`, and keeps its name."""
        return self._take(steps.Skew, loop, by, factor)

    def shift(self, loop: str, amount: int) -> Schedule:
        """`shift("S1.i", 1)` runs `S1` one iteration of `i` later."""
        return self._take(steps.Shift, loop, amount)

    def reverse(self, loop: str) -> Schedule:
        """Run a loop backwards."""
        return self._take(steps.Reverse, loop)

    def band(self, loops: Sequence[str], values: Mapping[str, Sequence[str]], depth: int = 0) -> Schedule:
        """Put statements inside new loops at `depth`: `band(["w"], {"S0": ["i + j"]})`."""
        return self._take(steps.Band, loops, values, depth)

    def order(self, times: Mapping[str, Sequence[str | int]]) -> Schedule:
        """Replace all loops: `order({"S0": [0, "j", "i"], "S1": [1, "i"]})` gives each instance its time."""
        return self._take(steps.Order, times)

    # Which statements share a loop

    def compute_at(self, producer: str, at: str) -> Schedule:
        """Each iteration of `at` computes just what it reads of an array. `producer` names it, or its writer."""
        return self._take(steps.ComputeAt, producer, at)

    def fuse(self, first: str, second: str) -> Schedule:
        """Merge two sibling loops."""
        return self._take(steps.Fuse, first, second)

    def distribute(self, loop: str, groups: Sequence[Sequence[str]] = ()) -> Schedule:
        """Give each child of a loop its own copy of it; or each of these groups of statements, in this order."""
        return self._take(steps.Distribute, loop, groups)

    def split(self, statement: str, *conditions: str) -> Schedule:
        """`split("S1", "j < i")` makes `S1_0` of the instances that meet the condition, and `S1_1` of the rest."""
        return self._take(steps.Split, statement, conditions)

    def inline(self, statement: str) -> Schedule:
        """Remove the only assignment to a scalar temporary, and evaluate its value wherever it is read."""
        return self._take(steps.Inline, statement)

    def in_place(self, array: str) -> Schedule:
        """Keep a scalar temporary in the array element that it ends up in."""
        return self._take(steps.InPlace, array)

    def detach(self, statement: str) -> Schedule:
        """Let a reduction gather its terms in an accumulator of its own, and fold that into the element at the end."""
        return self._take(steps.Detach, statement)

    def snapshot(self, statement: str, array: str, along: str) -> Schedule:
        """Copy what a statement reads of an array in every iteration of the loop `along`, in the first of them."""
        return self._take(steps.Snapshot, statement, array, along)

    def hoist(self, loop: str) -> Schedule:
        """Fill once, before a loop, the temporaries that each of its iterations fills with the same values."""
        return self._take(steps.Hoist, loop)

    # How a loop runs

    def unroll(self, loop: str, factor: int) -> Schedule:
        """Run `factor` iterations, or vectors of them, at once. An outer loop is unrolled and jammed."""
        return self._take(steps.Unroll, loop, factor)

    def vectorize(self, loop: str) -> Schedule:
        """Run consecutive iterations in the lanes of a vector."""
        return self._take(steps.Vectorize, loop)

    def parallel(self, loop: str) -> Schedule:
        """Share a loop's iterations among threads."""
        return self._take(steps.Parallel, loop)

    def keep(self, loop: str) -> Schedule:
        """Leave a loop inside an opaque statement, and those modelled with it, to your steps alone."""
        return self._take(steps.Keep, loop)

    def wavefront(self, first: str, second: str) -> Schedule:
        """Run the independent diagonals of two loops in parallel."""
        return self._take(steps.Wavefront, first, second)

    def collapse(self, outer: str, inner: str) -> Schedule:
        """Run a loop and its only child as one flat loop, so that `parallel(outer)` shares out both."""
        return self._take(steps.Collapse, outer, inner)

    # Where values are kept

    def pack(self, array: str, at: str, along: str | None = None) -> Schedule:
        """Copy what one iteration of `at` uses of an array into a contiguous buffer of its own.

        `along` picks only the reads that vary with that loop.
        """
        return self._take(steps.Pack, array, at, along)

    def privatize(self, array: str, at: str) -> Schedule:
        """Give each iteration of `at` its own copy of an array that it writes before it reads."""
        return self._take(steps.Privatize, array, at)

    def expand(self, array: str, at: str) -> Schedule:
        """Each iteration of `at` writes its own copy of an array or scalar, and reads the copy that holds the value."""
        return self._take(steps.Expand, array, at)

    def contract(self, array: str, axis: int, size: int) -> Schedule:
        """Keep only `size` slices of a temporary along one axis, as a ring."""
        return self._take(steps.Contract, array, axis, size)

    def complete(
        self, *, cost: Cost | None = None, machine: Machine | None = None, budget: float | None = DEFAULT_BUDGET
    ) -> Schedule:
        """Keep the loops as they stand, and add what is missing of tiles, packing, register tiles, vectors and threads.

        The arguments are those of `Program.autoschedule`.
        """
        machine, began = self._machine(machine), time.perf_counter()
        with compiling():
            outcome = completion.complete(self._plan, machine, self._on_plans(cost, machine), checked_budget(budget))
        origin = Origin(machine, (*self._origin.decisions, *outcome.decisions), self._origin.note)
        return Schedule(self.program, outcome.plan, self.stats.after("search", began, outcome.out_of_budget), origin)

    # Steps as values

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps so far. Each prints as the call that takes it."""
        return self._plan.steps

    def apply(self, step: Step) -> Schedule:
        """Take a step from `moves()`, or from another schedule's `steps`."""
        began = time.perf_counter()
        with compiling():
            step = checked(step)
            try:
                plan = self._moves.get(step) or apply_or_advise(self._plan, step)
            except ScheduleError as error:
                if written := self.program._as_written((*self.steps, step)):
                    return Schedule(written.program, written._plan, self.stats.after("steps", began), self._origin)
                if isinstance(error, IllegalScheduleError):
                    error.illustration = Refusal(self, step, error)
                raise
        return Schedule(self.program, plan, self.stats.after("steps", began), self._origin)

    def moves(self, *kinds: str) -> list[Step]:
        """Steps that are legal from here; or only those of some kinds, as in `moves("tile", "fuse")`.

        One size or factor stands for all those of a step. `dataclasses.replace` gives the others.
        """
        for kind in (kind for kind in kinds if not isinstance(kind, str) or kind not in KINDS):
            raise ScheduleError(f"there is no step {kind!r:.80}; the steps are {', '.join(KINDS)}")
        with compiling():
            found = legal_moves(self._plan, kinds or None)
            self._moves.update(found)
        return list(found)

    # Looking at it, and running it

    @cached_property
    def isl(self) -> Any:
        """The order as an `isl.Schedule`."""
        with compiling():
            return isl_trees.to_isl(self._plan.scop, self._plan.tree)

    def estimate(self, machine: Machine | None = None) -> ScheduleEstimate:
        """The roofline estimate, on this computer or on the one described."""
        machine, statements = self._machine(machine), self._plan.scop.statements.values()
        with compiling():
            plan = auto.schedule_children(self._plan, machine).plan
            figures, size = vars(estimate(plan, machine)), element_bytes(statements) if statements else 8
        return ScheduleEstimate(**figures, name=self.program.name, machine=machine, element_bytes=size)

    def explain(self) -> str:
        """What was done and why, the candidates that lost, and the dependence that keeps each serial loop serial."""
        notes = [self._origin.note] if self._origin.note else []
        if self.stats.from_record:
            notes.append("A tuning record chose this schedule.")
        if self.stats.out_of_budget:
            notes.append("The search ran out of its budget, so the last nests got a simple schedule.")
        with compiling():
            return explanation.explain(self._plan, self._machine(None), self._origin.decisions, notes)

    def to_json(self) -> str:
        """The steps, for `Program.replay`."""
        with compiling():
            return serialization.to_json(self.program._job.output("model"), self.steps)

    def to_openscop(self) -> str:
        """The program in this order, as OpenScop text. Threads, vectors and copies are not part of that format."""
        with compiling():
            return openscop.write(self._plan.scop, self._plan.tree)

    def lower(self, machine: Machine) -> Function:
        """The loop IR in this order."""
        return self._job(machine).output("loops")

    def compile(self, threads: int | None = None) -> Any:
        """A `Kernel` with exactly this loop order."""
        return self.program._kernel_type(self.program.translation, schedule=self, threads=checked_threads(threads))

    def __str__(self) -> str:
        return to_text(self.lower(self._machine(None)))

    def __repr__(self) -> str:
        return f"<polyc.Schedule of {self.program.name}: {'.'.join(map(str, self.steps)) or 'the source order'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.program, self.to_json(), self.stats, self._origin)

    def _take(self, kind: Any, *arguments: Any) -> Schedule:
        return self.apply(kind(*arguments))

    def _machine(self, machine: Machine | None) -> Machine:
        if machine is not None and not isinstance(machine, Machine):
            raise ScheduleError(f"`machine` must be a polyc.Machine, not {machine!r:.80}")
        return machine or self._origin.machine or calibration.machine()

    def _on_plans(self, cost: Cost | None, machine: Machine) -> CostFunction | None:
        """The caller's cost function sees each candidate as a schedule, of just the statements being decided."""
        if cost is not None and not callable(cost):
            raise ScheduleError(f"`cost` must be a function from a Schedule to a number, not {cost!r:.80}")
        return cost and (lambda plan: float(cost(Schedule(self.program, plan, Stats(), Origin(machine)))))

    def _job(self, machine: Machine) -> pipeline.Job:
        return self.program._job.branch(machine, given=self._plan)


#: The seconds that a schedule would take, or anything else to minimize.
Cost = Callable[[Schedule], float]


def checked_budget(budget: Any) -> float | None:
    if budget is not None and (isinstance(budget, bool) or not isinstance(budget, Real) or not float(budget) >= 0):
        raise ScheduleError(f"`budget` must be a number of seconds, or None for no limit, not {budget!r:.80}")
    return None if budget is None else float(budget)


def _restore(program: Schedulable, text: str, stats: Stats, origin: Origin) -> Schedule:
    replayed = program.replay(text)
    return Schedule(replayed.program, replayed._plan, stats, origin)
