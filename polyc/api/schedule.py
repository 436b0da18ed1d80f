"""An order in which to run a program."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from polyc.api.kernel import Kernel
from polyc.driver import calibration
from polyc.driver.exclusive import compiling
from polyc.driver.settings import checked_threads
from polyc.errors import ScheduleError
from polyc.hardware import Machine
from polyc.ir import Function
from polyc.ir.printer import to_text
from polyc.poly import isl_trees, lowering, records, steps
from polyc.poly.auto import Decision
from polyc.poly.cost import Estimate, estimate
from polyc.poly.plan import Plan, Step
from polyc.poly.steps.fields import checked

if TYPE_CHECKING:
    from polyc.api.programs import Program


@dataclass(frozen=True)
class Stats:
    """The `seconds` spent in each phase of making a schedule, and whether a budget or a tuning record decided it."""

    seconds: Mapping[str, float] = field(default_factory=dict)
    out_of_budget: bool = False
    from_record: bool = False

    def after(self, phase: str, began: float, out_of_budget: bool = False) -> Stats:
        seconds = {**self.seconds, phase: self.seconds.get(phase, 0.0) + time.perf_counter() - began}
        return Stats(seconds, self.out_of_budget or out_of_budget, self.from_record)


class Schedule:
    """Immutable: each step returns a new schedule, or raises IllegalScheduleError.

    A loop is named by its source variable. Where that is ambiguous, `"S1.j"` is the loop `j` around statement `S1`.
    """

    def __init__(self, program: Program, plan: Plan, stats: Stats, decisions: tuple[Decision, ...] = ()) -> None:
        self.program = program
        self.stats = stats
        self._plan = plan
        self._decisions = decisions

    # The order of the loops

    def tile(self, sizes: Mapping[str, int]) -> Schedule:
        """`tile({"i": 32, "j": 32})` puts new loops `i_tile` and `j_tile` outside `i` and `j`."""
        return self._take(steps.Tile, sizes)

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

    # Which statements share a loop

    def fuse(self, first: str, second: str) -> Schedule:
        """Merge two sibling loops."""
        return self._take(steps.Fuse, first, second)

    def distribute(self, loop: str, groups: Sequence[Sequence[str]] = ()) -> Schedule:
        """Give each child of a loop its own copy of it; or each of these groups of statements, in this order."""
        return self._take(steps.Distribute, loop, groups)

    def split(self, statement: str, *conditions: str) -> Schedule:
        """`split("S1", "j < i")` makes `S1_0` of the instances that meet the condition, and `S1_1` of the rest."""
        return self._take(steps.Split, statement, conditions)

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

    def contract(self, array: str, axis: int, size: int) -> Schedule:
        """Keep only `size` slices of a temporary along one axis, as a ring."""
        return self._take(steps.Contract, array, axis, size)

    # Steps as values

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps so far. Each prints as the call that takes it."""
        return self._plan.steps

    def apply(self, step: Step) -> Schedule:
        """Take a step from `moves()`, or from another schedule's `steps`."""
        began = time.perf_counter()
        with compiling():
            plan = self._plan.apply(checked(step))
        return Schedule(self.program, plan, self.stats.after("steps", began), self._decisions)

    # Looking at it, and running it

    @cached_property
    def isl(self) -> Any:
        """The order as an `isl.Schedule`."""
        with compiling():
            return isl_trees.to_isl(self._plan.model, self._plan.tree)

    def estimate(self, machine: Machine | None = None) -> Estimate:
        """The roofline estimate, on this computer or on the one described."""
        with compiling():
            return estimate(self._plan, machine_or_this(machine))

    def to_json(self) -> str:
        """The steps, for `Program.replay`."""
        with compiling():
            return records.to_json(self.program._model, self.steps)

    def lower(self, machine: Machine) -> Function:
        """The loop IR in this order."""
        with compiling():
            self._plan.verify()
            return lowering.lower(self.program.translation.function, self._plan, machine)

    def compile(self, threads: int | None = None) -> Kernel:
        """A kernel with exactly this loop order."""
        return Kernel(self.program.translation, schedule=self, threads=checked_threads(threads))

    def __str__(self) -> str:
        return to_text(self.lower(calibration.machine()))

    def __repr__(self) -> str:
        return f"<polyc.Schedule of {self.program.name}: {'.'.join(map(str, self.steps)) or 'the source order'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.program, self.to_json(), self.stats, self._decisions)

    def _take(self, kind: Any, *arguments: Any) -> Schedule:
        return self.apply(kind(*arguments))


def machine_or_this(machine: Machine | None) -> Machine:
    if machine is not None and not isinstance(machine, Machine):
        raise ScheduleError(f"`machine` must be a polyc.Machine, not {machine!r:.80}")
    return machine or calibration.machine()


def _restore(program: Program, text: str, stats: Stats, decisions: tuple[Decision, ...]) -> Schedule:
    return Schedule(program, program.replay(text)._plan, stats, decisions)
