"""The road from a front end's function to machine code, as one list of stages."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from polyc.backend import codegen
from polyc.driver.exclusive import compiling, interruptibly
from polyc.hardware import Machine
from polyc.ir import Function
from polyc.ir.verifier import verify
from polyc.poly import auto, lowering, records
from polyc.poly.extraction import model_of
from polyc.poly.requests import requested_plan
from polyc.vector import vectorize


class Scheduled(NamedTuple):
    """A function whose loops are in their final order and carry their permissions, and the steps to it, as JSON."""

    function: Function
    steps: str | None


Scheduler = Callable[[Function, Machine], Scheduled]


def autoschedule(function: Function, machine: Machine) -> Scheduled:
    model = model_of(function)
    plan = requested_plan(function.body, model) or auto.autoschedule(model, machine).plan
    return Scheduled(lowering.lower(function, plan, machine), records.to_json(model, plan.steps))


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
