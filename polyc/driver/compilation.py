"""From a function of the loop IR to machine code, by way of the cache.

The key is the function itself, so whatever a front end read to make it (source, callees, globals, options) is in it.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Protocol

from polyc.backend import loader, target
from polyc.backend.codegen import ObjectCode
from polyc.deferred import deferred
from polyc.driver import cache as store
from polyc.driver import tuning_records
from polyc.driver.choice import Choice
from polyc.driver.fingerprint import compiler_version, digest
from polyc.driver.images import start_runtime
from polyc.driver.lock import compiling
from polyc.driver.size_check import check_limits
from polyc.driver.topology import detect
from polyc.errors import UnsupportedError
from polyc.hardware import Machine
from polyc.ir import External, Fault, Function, Raise, Status
from polyc.ir.traversal import find
from polyc.source import Location

if TYPE_CHECKING:
    from polyc.driver import calibration, pipeline
else:  # a kernel from the cache needs neither ISL nor a measurement
    calibration = deferred("polyc.driver.calibration")
    pipeline = deferred("polyc.driver.pipeline")


class ChosenSchedule(Protocol):
    """What the driver needs of a `Schedule`."""

    def to_json(self) -> str: ...

    def _job(self, machine: Machine) -> pipeline.Job: ...


@dataclass(frozen=True)
class Compiled:
    """Machine code, the choice of schedule behind it, and the machine that it was made for."""

    key: str
    code: ObjectCode
    choice: Choice
    machine: Machine
    from_cache: bool = False

    def load(self) -> loader.Native:
        if not target.runs_here(self.machine):
            raise UnsupportedError(f"this computer cannot run code for {self.machine.cpu}; is POLYC_CPU set?")
        with compiling():
            start_runtime()
            return loader.load(self.code)


def compile_function(
    function: Function,
    schedule: ChosenSchedule | str | None = None,
    *,
    threads: int | None = None,
    machine: Machine | None = None,
    cache: bool = True,
    awake: bool = False,
) -> Compiled:
    """Code for this computer with so many threads, or for `machine`. Without a schedule, polyc chooses one.

    A schedule given as JSON is replayed only if its code is not in the cache.
    With `awake`, the kernel will run amid others, so it need not reckon with waking the worker threads.
    """
    check_limits(function)
    with compiling():
        # This computer's measurements stay out of the key: a cached kernel should not wait for them.
        described = machine or detect(threads)
        described = _awake(described) if awake else described
        steps = schedule if schedule is None or isinstance(schedule, str) else schedule.to_json()
        key = kernel_key(function, steps, described)
        stored = store.read(key) if cache else None
        if stored is not None:
            return _decode(key, stored, function)
        machine = machine or calibration.machine(threads)
        machine = _awake(machine) if awake else machine
        if schedule is None or isinstance(schedule, str):
            job = pipeline.Job(function, machine, given=schedule, may_give_up=schedule is None, threads_by_size=True)
        else:
            job = schedule._job(machine)
        compiled = Compiled(key, job.output("asm"), job.choice(), machine)
        if cache:
            store.write(key, _encode(compiled))
        return compiled


def kernel_key(function: Function, steps: str | None, machine: Machine) -> str:
    records = steps or tuning_records.read(function, machine) or tuning_records.unclaimed(function, machine)
    return "kernel-" + digest(compiler_version(), function, steps is None, records, machine, without="identity")


def _awake(machine: Machine) -> Machine:
    return replace(machine, wake_seconds=machine.dispatch_seconds)


def _encode(compiled: Compiled) -> bytes:
    """A line of JSON, then the object image."""
    faults = [
        (_symbol(fault), fault.status, fault.message, fault.location.file, fault.location.line, fault.location.text)
        for fault in compiled.code.faults
    ]
    header = {"faults": faults, "choice": asdict(compiled.choice), "machine": compiled.machine.to_json()}
    return json.dumps(header).encode() + b"\n" + compiled.code.image


def _symbol(fault: Fault) -> str | None:
    return fault.routine.symbol if isinstance(fault, Raise) else None


def _decode(key: str, payload: bytes, function: Function) -> Compiled:
    line, _, image = payload.partition(b"\n")
    header = json.loads(line)
    raises = {_symbol(fault): fault for fault in find(function, Raise)}
    faults = tuple(
        raises[symbol] if symbol else Fault(Status(status), message, Location(*place))
        for symbol, status, message, *place in header["faults"]
    )
    code = ObjectCode(image, faults, function.params, tuple(find(function, External)))
    return Compiled(key, code, Choice(**header["choice"]), Machine.from_json(header["machine"]), from_cache=True)
