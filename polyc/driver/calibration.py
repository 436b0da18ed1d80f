"""This computer, with its roofs measured once and remembered."""

from __future__ import annotations

from dataclasses import replace
from functools import cache as memoize

from polyc.backend import target
from polyc.driver import cache, probes
from polyc.driver.fingerprint import digest
from polyc.driver.images import start_runtime
from polyc.driver.lock import compiling
from polyc.driver.topology import described, detect, usable_cpus
from polyc.hardware import Machine
from polyc.version import VERSION


def machine(threads: int | None = None, *, recalibrate: bool = False) -> Machine:
    """Cores, vector width, caches, and the measured peak and bandwidths of this computer.

    `cores` is `threads`, or POLYC_NUM_THREADS, or the CPUs that the process may use. POLYC_CPU picks another
    instruction set. The first call on a computer measures it, in a fraction of a second; `recalibrate` does so again.
    """
    wanted = detect(threads)
    if described():
        return wanted
    whole = replace(wanted, cores=usable_cpus())
    with compiling():
        if recalibrate:
            _measure_and_store(whole)
            _calibrated.cache_clear()
        measured = _calibrated(whole)
    bandwidth = min(measured.memory_bandwidth, wanted.cores * measured.core_memory_bandwidth)
    return replace(measured, cores=wanted.cores, memory_bandwidth=bandwidth)


@memoize
def _calibrated(detected: Machine) -> Machine:
    stored = cache.read(_key(detected))
    return _measure_and_store(detected) if stored is None else Machine.from_json(stored)


def _measure_and_store(detected: Machine) -> Machine:
    if not target.runs_here(detected):
        # Code for export: all that is known is the vector width. Two multiply-adds a cycle are usual.
        return replace(detected, core_flops=4 * detected.lanes(8) * detected.frequency)
    start_runtime()
    measured = probes.measure(detected)
    cache.write(_key(detected), measured.to_json().encode())
    return measured


def _key(detected: Machine) -> str:
    return "machine-" + digest(VERSION, detected)
