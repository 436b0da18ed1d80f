"""Running a schedule in every way that its permissions allow, and comparing with CPython."""

from dataclasses import replace
from functools import partial

import numpy as np

import polyc
from polyc.call.contract import Contract
from polyc.call.invocation import Invoker
from polyc.driver.lock import compiling
from polyc.hardware import Machine
from polyc.ir import For, Let, Var, build
from polyc.ir.analysis.verifier import verify
from polyc.ir.interpreter import interpret
from polyc.ir.traversal import rewrite
from polyc.vector import vectorize
from tests.agreement import assert_agrees, define

NARROW = Machine(cores=3)
WIDE = replace(NARROW, vector_bits=512, vector_registers=32)


def random_arrays(*shapes, seed=0):
    """A function that gives the same fresh arguments at each call: an array for each tuple, the rest as they are."""

    def arguments():
        rng = np.random.default_rng(seed)
        return [rng.uniform(0.5, 1.5, shape) if isinstance(shape, tuple) else shape for shape in shapes]

    return arguments


class Case:
    """A function from text, with its arguments and its program."""

    def __init__(self, source, *shapes, strict=True, **options):
        self.function, self.arguments, self.strict = define(source), random_arrays(*shapes), strict
        self.program = polyc.program(self.function, *self.arguments(), strict=strict, **options)
        self.start = self.program.schedule()

    def check(self, schedule, compiled=False):
        assert_runs_right(schedule, self.function, self.arguments, exact=self.strict, compiled=compiled)
        return schedule


def assert_runs_right(schedule, function, arguments, *, exact=True, compiled=False, machine=NARROW):
    """In the interpreter with the threads' iterations backwards, then with vectors, and perhaps as machine code."""
    translation = schedule.program.translation
    with compiling():
        lowered = verify(schedule.lower(machine))
        versions = {"backwards": _threads_backwards(lowered), "vectors": verify(vectorize(lowered, machine))}

    def runner(name, run):
        def call(_, *args, **options):
            return run(*args)

        call.__name__ = f"{name} after {schedule!r}"
        return call

    def interpreted(version, *args):
        operands = (*args, *translation.captured)
        with compiling():
            return Invoker(Contract(translation))(partial(interpret, version), operands, operands)

    runners = [runner(name, partial(interpreted, version)) for name, version in versions.items()]
    if compiled:
        runners.append(runner("compiled", polyc.Kernel(translation, schedule, threads=2, cache=False)))
    assert_agrees(function, arguments, *runners, exact=exact)


def loops_of(schedule):
    """For each statement, the names of the loops around it."""
    return {leaf.statement: " ".join(level.name for level in leaf.levels) for leaf in schedule._plan.tree.leaves}


def _threads_backwards(function):
    def rule(loop):
        if not isinstance(loop, For) or not loop.parallel:
            return None
        count = (loop.stop - loop.start + loop.step - (1 if loop.step > 0 else -1)) // loop.step
        turn = Var(f"{loop.var.name}_turn")
        return For(turn, count - 1, build.const(-1), (Let(loop.var, loop.start + turn * loop.step, loop.body),), -1)

    return rewrite(function, rule)
