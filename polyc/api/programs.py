"""A function as the polyhedral model sees it."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from polyc.api.schedule import Schedule, Stats, machine_or_this
from polyc.driver import pickling
from polyc.driver.exclusive import compiling
from polyc.driver.translating import translate_call
from polyc.frontend.interface import Translation
from polyc.hardware import Machine
from polyc.ir.printer import to_text
from polyc.poly import auto, records, views
from polyc.poly.extraction import model_of
from polyc.poly.model import Model
from polyc.poly.plan import Plan


class Program:
    """Statements, their instances and the dependences between them. `polyc.program` and `polyc.from_c` make one."""

    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        self.name = translation.function.name

    @cached_property
    def statements(self) -> tuple[views.StatementView, ...]:
        """S0, S1, ... in source order, each with `.name`, `.line`, `.domain`, `.reads` and `.writes`."""
        with compiling():
            return views.statement_views(self._model)

    @cached_property
    def dependences(self) -> tuple[views.DependenceView, ...]:
        """The value-based dependences, each with `.kind`, `.array`, `.source`, `.sink`, `.relation`, `.is_reduction`."""
        with compiling():
            return views.dependence_views(self._model)

    @property
    def context(self) -> Any:
        """What is known of the size parameters, as an `isl.Set`."""
        with compiling():
            return views.context_of(self._model)

    def schedule(self) -> Schedule:
        """The source order, with no steps."""
        return self._source_order

    def autoschedule(self, *, machine: Machine | None = None) -> Schedule:
        """What `jit` would choose."""
        stats, machine, began = self.schedule().stats, machine_or_this(machine), time.perf_counter()
        with compiling():
            outcome = auto.autoschedule(self._model, machine)
        return Schedule(self, outcome.plan, stats.after("search", began, outcome.ran_out_of_time), outcome.decisions)

    def replay(self, text: str | bytes) -> Schedule:
        """The schedule that `Schedule.to_json` wrote. Every step is checked again."""
        stats, began = self.schedule().stats, time.perf_counter()
        with compiling():
            return Schedule(self, records.replay(self._model, text), stats.after("steps", began))

    def __str__(self) -> str:
        return to_text(self.translation.function)

    def __repr__(self) -> str:
        return f"<polyc.Program {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """The globals that it has read go with it, as constants."""
        return _restore, (pickling.dumps(replace(self.translation, lookups=())),)

    @property
    def _model(self) -> Model:
        return self._source_order._plan.model

    @cached_property
    def _source_order(self) -> Schedule:
        began = time.perf_counter()
        with compiling():
            plan = Plan.source_order(model_of(self.translation.function))
        return Schedule(self, plan, Stats().after("model", began))


def program(
    function: Callable[..., Any], /, *args: Any, strict: bool = False, symbolic: bool = False, **kwargs: Any
) -> Program:
    """The program that a function is for arguments like these. With `symbolic`, its sizes are parameters."""
    return Program(translate_call(function, args, kwargs, strict=strict, symbolic=symbolic))


def _restore(translation: bytes) -> Program:
    return Program(pickle.loads(translation))
