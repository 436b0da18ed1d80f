"""An order in which to run a program."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from polyc.api.kernel import Kernel
from polyc.driver import calibration
from polyc.driver.exclusive import compiling
from polyc.hardware import Machine
from polyc.ir import Function
from polyc.ir.printer import to_text
from polyc.poly import lowering, records
from polyc.poly.auto import Outcome
from polyc.poly.cost import Estimate, estimate
from polyc.poly.plan import Plan, Step

if TYPE_CHECKING:
    from polyc.api.programs import Program


class Schedule:
    """Immutable: each step returns a new schedule, or raises IllegalScheduleError."""

    def __init__(
        self, program: Program, plan: Plan, outcome: Outcome | None = None, stats: Mapping[str, float] | None = None
    ) -> None:
        self.program = program
        self._plan = plan
        self._outcome = outcome
        self.stats = dict(stats or {})

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._plan.steps

    def apply(self, step: Step) -> Schedule:
        with compiling():
            return Schedule(self.program, self._plan.apply(step))

    def estimate(self, machine: Machine | None = None) -> Estimate:
        with compiling():
            return estimate(self._plan, machine or calibration.machine())

    def to_json(self) -> str:
        with compiling():
            return records.to_json(self.program._model, self.steps)

    def lower(self, machine: Machine) -> Function:
        """The loop IR in this order."""
        with compiling():
            return lowering.lower(self.program.translation.function, self._plan, machine)

    def compile(self, threads: int | None = None) -> Kernel:
        """A kernel with exactly this loop order."""
        return Kernel(self.program.translation, schedule=self, threads=threads)

    def __str__(self) -> str:
        return to_text(self.lower(calibration.machine()))
