"""A function as the polyhedral model sees it."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from polyc.api.schedule import Schedule
from polyc.driver import calibration
from polyc.driver.exclusive import compiling
from polyc.driver.translating import translate_call
from polyc.frontend.interface import Translation
from polyc.ir.printer import to_text
from polyc.poly import records
from polyc.poly.auto import autoschedule
from polyc.poly.extraction import model_of
from polyc.poly.plan import Plan


class Program:
    def __init__(self, translation: Translation) -> None:
        self.translation = translation

    @cached_property
    def _model(self) -> Any:
        with compiling():
            return model_of(self.translation.function)

    def schedule(self) -> Schedule:
        """The source order, with no steps."""
        return Schedule(self, Plan.source_order(self._model))

    def autoschedule(self) -> Schedule:
        """What `jit` would choose."""
        start = time.perf_counter()
        with compiling():
            outcome = autoschedule(self._model, calibration.machine())
        return Schedule(self, outcome.plan, outcome, {"search": time.perf_counter() - start})

    def replay(self, text: str | bytes) -> Schedule:
        """The schedule that `Schedule.to_json` wrote. Every step is checked again."""
        with compiling():
            return Schedule(self, records.replay(self._model, text))

    def __str__(self) -> str:
        return to_text(self.translation.function)


def program(
    function: Callable[..., Any], /, *args: Any, strict: bool = False, symbolic: bool = False, **kwargs: Any
) -> Program:
    """The program that a function is for arguments like these. With `symbolic`, its sizes are parameters."""
    return Program(translate_call(function, args, kwargs, strict=strict, symbolic=symbolic))
