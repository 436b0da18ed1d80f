"""The road from a front end's function to machine code, as one list of stages."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NamedTuple

from polyc.backend import codegen
from polyc.driver import tuning_records
from polyc.driver.lock import compiling, interruptibly
from polyc.errors import ScheduleError
from polyc.hardware import Machine
from polyc.ir import Function
from polyc.ir.verifier import verify
from polyc.poly import auto, lowering, sets
from polyc.poly.extraction.statements import scop_of
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan
from polyc.poly.schedule import serialization
from polyc.poly.schedule.marked_loops import requested_plan
from polyc.vector import vectorize

#: Seconds of ISL's work to model a function, and as many to generate its loops. The search has a budget of its own.
_MODEL_BUDGET = 15.0


class Scheduled(NamedTuple):
    """A function whose loops are in their final order and carry their permissions, and the steps to it, as JSON."""

    function: Function
    steps: str | None


Scheduler = Callable[[Function, Machine], Scheduled]


def autoschedule(function: Function, machine: Machine) -> Scheduled:
    try:
        with sets.budget(_MODEL_BUDGET):
            scop = scop_of(function)
            plan = recorded_plan(function, scop, machine) or requested_plan(function.body, scop)
            plan = (auto.schedule_children(plan, machine) if plan else auto.autoschedule(scop, machine)).plan
            return Scheduled(lowering.lower(function, plan, machine), serialization.to_json(scop, plan.steps))
    except sets.OutOfBudget:
        cause = f"{function.name} is too intricate to analyse in time, so its loops are compiled as they are written"
        warnings.warn(cause, RuntimeWarning, stacklevel=2)
        return Scheduled(function, None)


def recorded_plan(function: Function, scop: Scop, machine: Machine) -> Plan | None:
    """What the tuner found, if its steps are still legal."""
    steps = tuning_records.read(function, machine)
    try:
        return None if steps is None else serialization.replay(scop, steps)
    except ScheduleError:
        return None


def lower(function: Function, machine: Machine, scheduler: Scheduler | None = None) -> Scheduled:
    """Every stage from loop IR to loop IR."""
    with compiling():
        verify(function)
        function, steps = (scheduler or autoschedule)(function, machine)
        verify(function)
        function = vectorize(function, machine)
        verify(function)
        return Scheduled(function, steps)


def generate(function: Function, machine: Machine) -> codegen.ObjectCode:
    """The last stage: a lowered function, through LLVM, to an object image."""
    with compiling():
        return interruptibly(lambda: codegen.compile_function(function, machine))
