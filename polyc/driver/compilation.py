"""From a function of the loop IR to machine code, by way of the cache.

The key is the function itself, so whatever a front end read to make it (source, callees, globals, options) is in it.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from polyc.backend import loader, target
from polyc.backend.codegen import ObjectCode
from polyc.driver import cache as store
from polyc.driver import tuning_records
from polyc.driver.fingerprint import compiler_version, digest
from polyc.driver.limits import check_limits
from polyc.driver.lock import compiling
from polyc.driver.topology import detect
from polyc.errors import UnsupportedError
from polyc.hardware import Machine
from polyc.ir import Fault, Function, Status
from polyc.source import Location

if TYPE_CHECKING:
    from polyc.driver.pipeline import Scheduled


class ChosenSchedule(Protocol):
    """What the driver needs of a `Schedule`."""

    def to_json(self) -> str: ...

    def lower(self, machine: Machine) -> Function: ...


@dataclass(frozen=True)
class Compiled:
    """Machine code, the schedule behind it as JSON, and the machine that it was made for."""

    key: str
    code: ObjectCode
    steps: str | None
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
    schedule: ChosenSchedule | None = None,
    *,
    threads: int | None = None,
    machine: Machine | None = None,
    cache: bool = True,
    awake: bool = False,
) -> Compiled:
    """Code for this computer with so many threads, or for `machine`. Without a schedule, polyc chooses one.

    With `awake`, the kernel will run amid others, so it need not reckon with waking the worker threads.
    """
    check_limits(function)
    with compiling():
        # This computer's measurements stay out of the key: a cached kernel should not wait for them.
        described = machine or detect(threads)
        described = _awake(described) if awake else described
        key = kernel_key(function, None if schedule is None else schedule.to_json(), described)
        stored = store.read(key) if cache else None
        if stored is not None:
            return _decode(key, stored, function)
        compiled = _compile(key, function, schedule, threads, machine, awake)
        if cache:
            store.write(key, _encode(compiled))
        return compiled


def start_runtime() -> None:
    loader.start(lambda: host_image("runtime", loader.runtime_image))


def host_image(name: str, generate: Callable[[], bytes]) -> bytes:
    """An object image of polyc's own for this CPU, from the cache if it is there."""
    key = f"{name}-{digest(compiler_version(), target.host())}"
    image = store.read(key)
    if image is None:
        image = generate()
        store.write(key, image)
    return image


def kernel_key(function: Function, steps: str | None, machine: Machine) -> str:
    return "kernel-" + digest(compiler_version(), function, steps or tuning_records.read(function, machine), machine)


def lower(function: Function, schedule: ChosenSchedule | None, machine: Machine) -> Scheduled:
    """The function that goes to the back end."""
    from polyc.driver import pipeline  # it brings in ISL, which a kernel from the cache never needs

    if schedule is None:
        return pipeline.lower(function, machine)
    return pipeline.lower(function, machine, lambda *_: pipeline.Scheduled(schedule.lower(machine), schedule.to_json()))


def _compile(
    key: str,
    function: Function,
    schedule: ChosenSchedule | None,
    threads: int | None,
    machine: Machine | None,
    awake: bool,
) -> Compiled:
    from polyc.driver import calibration, pipeline  # as in `lower`

    machine = machine or calibration.machine(threads)
    machine = _awake(machine) if awake else machine
    lowered, steps = lower(function, schedule, machine)
    return Compiled(key, pipeline.generate(lowered, machine), steps, machine)


def _awake(machine: Machine) -> Machine:
    return replace(machine, wake_seconds=machine.dispatch_seconds)


def _encode(compiled: Compiled) -> bytes:
    """A line of JSON, then the object image."""
    faults = [
        (fault.status, fault.message, fault.location.file, fault.location.line, fault.location.text)
        for fault in compiled.code.faults
    ]
    header = {"faults": faults, "steps": compiled.steps, "machine": compiled.machine.to_json()}
    return json.dumps(header).encode() + b"\n" + compiled.code.image


def _decode(key: str, payload: bytes, function: Function) -> Compiled:
    line, _, image = payload.partition(b"\n")
    header = json.loads(line)
    faults = tuple(Fault(Status(status), message, Location(*place)) for status, message, *place in header["faults"])
    code = ObjectCode(image, faults, function.params)
    return Compiled(key, code, header["steps"], Machine.from_json(header["machine"]), from_cache=True)
