"""Object files for C programs to link, by way of the cache."""

from __future__ import annotations

from dataclasses import dataclass, replace

from polyc.backend import codegen, target
from polyc.deferred import deferred
from polyc.driver import cache, calibration, compilation
from polyc.driver.fingerprint import digest
from polyc.driver.lock import compiling
from polyc.driver.size_check import check_limits
from polyc.driver.topology import detect
from polyc.export.llvm import host
from polyc.hardware import Machine
from polyc.ir import Function
from polyc.version import VERSION

pipeline = deferred("polyc.driver.pipeline")  # an object from the cache needs no ISL

_RUNTIME_SYMBOLS = (
    *("polyc_run", "polyc_parallel", "polyc_scratch", "polyc_attend"),
    *("polyc_threads", "polyc_set_threads", "polyc_quota", "polyc_cpu_has", "polyc_trace", "polyc_give_up"),
)


@dataclass(frozen=True)
class Destination:
    """Where code will run: on this computer, or on `machine`; either perhaps with another CPU or number of threads."""

    cpu: str | None = None
    triple: str | None = None
    threads: int | None = None
    machine: Machine | None = None

    def described(self) -> Machine:
        """The machine, without waiting for any measurement."""
        return self._adjusted(self.machine or detect(self.threads))

    def measured(self) -> Machine:
        return self._adjusted(self.machine or calibration.machine(self.threads))

    def _adjusted(self, base: Machine) -> Machine:
        machine = target.retarget(base, self.cpu, self.triple)
        # The peak follows the vector width.
        flops = base.core_flops * machine.vector_bits / base.vector_bits
        return replace(machine, cores=self.threads or base.cores, core_flops=flops)


def kernel_object(function: Function, destination: Destination) -> tuple[str, bytes]:
    """The kernel's symbol, and an object that defines it. Objects with the same symbol are interchangeable."""
    check_limits(function)
    key = compilation.kernel_key(function, None, destination.described())
    symbol = f"polyc_kernel_{digest(key)[:20]}"

    def build() -> bytes:
        machine = destination.measured()
        job = pipeline.Job(function, machine, may_give_up=True, threads_by_size=True, symbol=symbol)
        text = job.output("llvm").text
        return codegen.compile_text([host.shared_among_objects(text)], machine, [symbol])

    with compiling():
        return symbol, cache.remembered(f"object-{key}", build)


def needs_runtime(image: bytes) -> bool:
    """Does a kernel's object name the functions that give it threads or scratch memory?"""
    return b"polyc_parallel" in image or b"polyc_scratch" in image


def runtime_object(destination: Destination) -> bytes:
    """The runtime for kernel objects. However many copies are linked, they share one pool of threads."""
    machine = destination.described()
    texts = [host.shared_among_objects(text) for text in host.support_texts(machine, threaded=True)]
    key = f"runtime-{digest(VERSION, machine.triple, *texts)}"
    with compiling():
        return cache.remembered(key, lambda: codegen.compile_text(texts, machine, _RUNTIME_SYMBOLS))
