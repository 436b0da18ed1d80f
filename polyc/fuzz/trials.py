"""Running one case both ways, in a process of its own, and judging the outcome."""

from __future__ import annotations

import faulthandler
import linecache
import multiprocessing
import os
import signal
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from polyc.api import c_programs, graph, jitted, python_programs
from polyc.api.kernel import Kernel
from polyc.api.models.compilation import compile as compile_graph
from polyc.driver.calibration import machine
from polyc.driver.topology import detect
from polyc.errors import ShapeError, UnsupportedError
from polyc.fuzz import oracle
from polyc.fuzz.c_source import c_source
from polyc.fuzz.cases import Array, Case
from polyc.fuzz.memory import Memory, allocate
from polyc.fuzz.schedules import random_schedule
from polyc.hardware import Cache, Machine

#: Of CPU time, so that a busy computer changes no verdict. A trial that sleeps is stopped after ten times as long.
SECONDS_A_TRIAL = 60

_ERRORS = (LookupError, ValueError, ArithmeticError)


class Verdict(Enum):
    AGREES = "agree"
    #: The reference itself hangs on rounding, or is not a valid program.
    UNDECIDED = "undecided"
    REFUSED = "refused"
    WRONG = "wrong"
    #: An exception from inside polyc.
    BROKE = "broke"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"

    @property
    def is_fault(self) -> bool:
        return self not in (Verdict.AGREES, Verdict.UNDECIDED, Verdict.REFUSED)


class Outcome(NamedTuple):
    """`steps` are those of the schedules that ran."""

    verdict: Verdict
    detail: str = ""
    steps: tuple[str, ...] = ()


class _Run(NamedTuple):
    """Every result and every block of memory, by name, or the error."""

    values: dict[str, np.ndarray]
    error: Exception | None = None


def trial(case: Case) -> Outcome:
    _warm_up()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, receiver:
        child = context.Process(target=lambda: sender.send(_in_child(case, Path(folder))))
        child.start()
        sender.close()
        try:
            return receiver.recv() if receiver.poll(10 * SECONDS_A_TRIAL) else Outcome(Verdict.TIMED_OUT)
        except EOFError:
            child.join()
            if child.exitcode == -signal.SIGPROF:
                return Outcome(Verdict.TIMED_OUT)
            return Outcome(Verdict.CRASHED, f"the process ended with status {child.exitcode}")
        finally:
            child.kill()
            child.join()


@cache
def _warm_up() -> None:
    """Load the compiler and the runtime once, rather than in every child."""
    case = Case(0, "numpy", "return np.tanh(A0).sum()", (Array("A0", "float64", "n"),), (8, 0, 0))
    jitted.jit(_define(case), cache=False)(np.ones(8))


def _in_child(case: Case, folder: Path) -> Outcome:
    signal.setitimer(signal.ITIMER_PROF, SECONDS_A_TRIAL)
    faulthandler.disable()
    warnings.simplefilter("ignore")
    (folder / "machine.json").write_text(_machine_for(case).to_json())
    os.environ.pop("POLYC_CPU", None)
    os.environ.update(POLYC_MACHINE=str(folder / "machine.json"), POLYC_CACHE_DIR=str(folder))
    function = _define(case)
    try:
        expected = _run(function, case, allocate(case))
    except Exception as error:
        return Outcome(Verdict.UNDECIDED, repr(error))
    if expected.error and case.kind == "c":
        return Outcome(Verdict.UNDECIDED, "undefined in C")
    try:
        memory = allocate(case)
        compiled, kernels = _compile(case, function, memory, folder)
        steps = tuple(str(step) for kernel in kernels for step in kernel.schedule.steps)
        # The first call goes through Python, and the second through the native dispatcher.
        first, second = _run(compiled, case, memory), _run(compiled, case, allocate(case))
    except (UnsupportedError, ShapeError) as error:
        return Outcome(Verdict.AGREES if expected.error else Verdict.REFUSED, str(error))
    except Exception as error:
        if expected.error and isinstance(error, type(expected.error)):
            return Outcome(Verdict.AGREES)
        return Outcome(Verdict.BROKE, "".join(traceback.format_exception(error, limit=-6)))
    if difference := _difference(second, first, 0):
        return Outcome(Verdict.WRONG, f"two calls differ: {difference}", steps)
    return Outcome(*_judge(case, function, first, expected), steps)


def _machine_for(case: Case) -> Machine:
    """LLVM splits or joins vectors of any width, so every width can run here."""
    chosen = machine()
    if case.cpu:
        os.environ["POLYC_CPU"] = case.cpu
        level = detect()
        chosen = replace(chosen, cpu=level.cpu, features=level.features, vector_bits=level.vector_bits)
    if case.vector_bits:
        chosen = replace(chosen, vector_bits=case.vector_bits, vector_registers=32)
    if not case.cramped:
        return chosen
    caches = Cache("L1", 1 << 10, 100e9), Cache("L2", 4 << 10, 20e9), Cache("L3", 16 << 10, 5e9, shared=True)
    cheap_threads: dict[str, Any] = {"dispatch_seconds": 1e-9, "wake_seconds": 1e-9, "memory_bandwidth": 4e9}
    return replace(chosen, caches=caches, core_memory_bandwidth=1e9, **cheap_threads)


def _define(case: Case) -> Callable[..., Any]:
    file, namespace = f"<case {case.seed}>", dict[str, Any](np=np)
    linecache.cache[file] = (len(case.source), None, case.source.splitlines(keepends=True), file)
    exec(compile(case.source, file, "exec"), namespace)
    return namespace["kernel"]


def _compile(
    case: Case, function: Callable[..., Any], memory: Memory, folder: Path
) -> tuple[Callable[..., Any], tuple[Kernel, ...]]:
    """Something to call with the arguments by name, and its kernels."""
    arguments = {**case.size_arguments, **memory.arrays}
    mode: dict[str, Any] = {"strict": case.strict, "fastmath": case.fastmath}
    if case.kind == "graph":
        compiled = compile_graph(graph.trace(function, *arguments.values()), threads=case.threads, cache=False, **mode)
        return lambda **named: compiled(*named.values()), compiled.kernels
    if case.kind == "c":
        (folder / "kernel.c").write_text(c_source(case))
        (program,) = c_programs.from_c(folder / "kernel.c", **mode)
    elif case.steps is None and not case.symbolic and not case.cramped:
        kernel = jitted.jit(function, threads=case.threads, cache=False, **mode).kernel(**arguments)
        return kernel, (kernel,)
    else:
        program = python_programs.program(function, *arguments.values(), symbolic=case.symbolic, **mode)
    if case.steps is None:
        schedule = program.autoschedule(machine=machine(case.threads))
    else:
        schedule = random_schedule(program, case.steps, Random(case.seed))
    kernel = schedule.compile(case.threads)
    return lambda **named: kernel(*(named[name] for name in program.translation.names)), (kernel,)


def _run(function: Callable[..., Any], case: Case, memory: Memory) -> _Run:
    try:
        with np.errstate(all="ignore"):
            result = function(**case.size_arguments, **memory.arrays)
    except _ERRORS as error:
        return _Run({}, error)
    results = () if result is None else result if isinstance(result, tuple) else (result,)
    return _Run({f"result {number}": np.asarray(value) for number, value in enumerate(results)} | memory.blocks)


def _judge(case: Case, function: Callable[..., Any], found: _Run, expected: _Run) -> tuple[Verdict, str]:
    tolerance = oracle.tolerance(case)
    difference = _difference(found, expected, tolerance, oracle.has_signed_zeros(case))
    if not difference:
        return Verdict.AGREES, ""
    if isinstance(found.error, OverflowError) and "int(" in case.body:
        return Verdict.UNDECIDED, "a Python int may have outgrown 64 bits"
    if tolerance and not (found.error or expected.error):
        overflows = not all(np.isfinite(value).all() for value in expected.values.values())
        if overflows or any(_difference(run, expected, tolerance / 2) for run in _shaken(case, function)):
            return Verdict.UNDECIDED, difference
    return Verdict.WRONG, difference


def _shaken(case: Case, function: Callable[..., Any]) -> Iterator[_Run]:
    """The reference on inputs that are off by a few roundings."""
    generator = np.random.default_rng(0)
    for _ in range(3):
        memory = allocate(case)
        for block in (block for block in memory.blocks.values() if block.dtype.kind == "f"):
            block *= 1 + np.finfo(block.dtype).eps * generator.uniform(-16, 16, block.shape)
        yield _run(function, case, memory)


def _difference(found: _Run, expected: _Run, tolerance: float, signed_zeros: bool = False) -> str | None:
    """Data start near 1, so a value counts as at least 1, and as at least a hundredth of the largest beside it."""
    if found.error or expected.error:
        # Where a program has several faults, polyc may meet another one first.
        return None if found.error and expected.error else f"raised {found.error!r}, not {expected.error!r}"
    if found.values.keys() != expected.values.keys():
        return f"gave {list(found.values)}, not {list(expected.values)}"
    for name, theirs in expected.values.items():
        ours = found.values[name]
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{name} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
        if theirs.dtype.kind == "f":
            floor = max(1.0, np.abs(theirs[np.isfinite(theirs)]).max(initial=0) / 100)
            differs = ~np.isclose(ours, theirs, tolerance, tolerance * floor, equal_nan=True)
            if signed_zeros:
                differs |= (theirs == 0) & (np.signbit(ours) != np.signbit(theirs))
            wrong = np.flatnonzero(differs)
        else:
            wrong = np.flatnonzero(ours != theirs)
        if len(wrong):
            at = wrong[0]
            return (
                f"element {at} of {name} is {ours.flat[at]}, not {theirs.flat[at]} ({len(wrong)} of {ours.size} differ)"
            )
    return None
