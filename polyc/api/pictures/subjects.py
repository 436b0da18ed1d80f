"""What the pictures need of the things that they show. Those classes import the pictures, and not the reverse."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from polyc.errors import IllegalScheduleError
from polyc.graph.kernels.plan import ExecutionPlan
from polyc.hardware import Machine

if TYPE_CHECKING:
    from polyc.call.graph_runner import Binding
    from polyc.driver.pipeline import Job
    from polyc.poly.interop.views import DependenceView, StatementView
    from polyc.poly.plan import Plan, Step


def gallery_of(subject: Any) -> str | None:
    """The set of views that an object has, which its class names in `_gallery`."""
    return getattr(type(subject), "_gallery", None)


class Program(Protocol):
    statements: tuple[StatementView, ...]
    dependences: tuple[DependenceView, ...]
    _job: Job

    def schedule(self) -> Schedule: ...


class Schedule(Protocol):
    program: Program
    steps: tuple[Step, ...]
    _plan: Plan

    def _machine(self, machine: Machine | None) -> Machine: ...


class Refusal(Protocol):
    schedule: Schedule
    step: Step
    error: IllegalScheduleError


class PlannedModel(Protocol):
    plan: ExecutionPlan
    threads: int
    kernels: tuple[Any, ...]
    _latest: Binding | None

    def profile(self, /, *args: Any) -> Any: ...
