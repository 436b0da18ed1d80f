"""What the operating system and LLVM say about this computer. Nothing here is measured."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import ceil
from pathlib import Path

from polyc.backend import target
from polyc.driver.settings import checked_threads, positive_integer
from polyc.errors import PolycError
from polyc.hardware import Cache, Machine

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def detect(threads: int | None = None) -> Machine:
    """This computer as the environment asks polyc to see it, with typical figures for its roofs."""
    machine, cpu = described() or _host(), os.environ.get("POLYC_CPU")
    return replace(target.retarget(machine, cpu=cpu) if cpu else machine, cores=thread_count(threads))


def described() -> Machine | None:
    """The machine in the file that POLYC_MACHINE names, which then stands in for this computer."""
    path = os.environ.get("POLYC_MACHINE")
    try:
        return Machine.from_json(Path(path).read_bytes()) if path else None
    except OSError as error:
        raise PolycError(f"cannot read POLYC_MACHINE: {error}") from None


def thread_count(threads: int | None = None) -> int:
    return checked_threads(threads) or positive_integer("POLYC_NUM_THREADS") or usable_cpus()


def usable_cpus() -> int:
    """The CPUs that this process may run on, or fewer if its control group has a smaller quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cpu_quota() or allowed)


@cache
def cpu_quota(groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int | None:
    """The tightest quota, in CPUs, of the process's control group and of those above it."""
    quotas = []
    for group in _control_groups(groups, membership):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such file, or no limit ("max")
                quota, period = map(int, " ".join((group / name).read_text() for name in files).split())
                quotas += [ceil(quota / period)] if quota > 0 and period > 0 else []
    return min(quotas, default=None)


def data_caches(cpu: Path) -> tuple[Cache, ...]:
    """The data caches in a CPU's folder of sysfs, innermost first, or typical ones if it does not say."""
    typical = Machine().caches
    found = {}
    for index in cpu.glob("cache/index*"):
        with suppress(OSError, ValueError, LookupError):
            level, size = int(_read(index / "level")), _read(index / "size")
            if _read(index / "type") != "Instruction" and int(size[:-1]) > 0:
                model = typical[min(level, len(typical)) - 1]
                siblings = _read(cpu / "topology/thread_siblings_list")
                found[level] = Cache(
                    name=f"L{level}",
                    size=int(size[:-1]) * _UNITS[size[-1]],
                    bandwidth=model.bandwidth,
                    line=int(_read(index / "coherency_line_size") or 0) or model.line,
                    ways=int(_read(index / "ways_of_associativity") or 0) or model.ways,
                    shared=level > 2 or _read(index / "shared_cpu_list") != siblings,
                )
    return tuple(found[level] for level in sorted(found)) if {1, 2} <= set(found) else typical


@cache
def _host() -> Machine:
    return replace(target.host(), caches=data_caches(Path("/sys/devices/system/cpu/cpu0")))


def _control_groups(groups: Path, membership: Path) -> Iterator[Path]:
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            yield from _lineage(groups, path)
        elif "cpu" in controllers.split(","):  # version 1, whose folder may list the controllers in another order
            yield from _lineage(groups / controllers, path)
            yield from _lineage(groups / "cpu", path)


def _lineage(mount: Path, path: str) -> list[Path]:
    """A group and those above it. A container may mount only a subtree: the longest end of the path that exists."""
    names = path.split("/")
    ends = (Path(*names[start:]) for start in range(len(names)))
    group = next((end for end in ends if os.path.isdir(mount / end)), Path())
    return [mount / part for part in (group, *group.parents)]


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
