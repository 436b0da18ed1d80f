"""A table whose rows are contests between polyc and its peers."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import polyc
from benchmarks.contest import NUMBAS, Contest, Measurement
from benchmarks.kernels import Size, Workload
from benchmarks.options import PEERS, Options
from benchmarks.table import Bound, Table
from benchmarks.timing import isolated

#: The heading of a speed-up -> the peers whose fastest it is taken against.
RIVALS = {"vs best": PEERS, "vs C": ("gcc", "polly"), "vs numba": NUMBAS, "vs library": ("library",)}
COLUMNS = {
    "kernel": "",
    "tool": "",
    **{f"{contestant} ms": ",.3f" for contestant in ("polyc", *PEERS)},
    **dict.fromkeys(RIVALS, ".2f"),
    "GFLOP/s": ".1f",
    "roofline": ".0%",
}
#: A contestant that takes less than `REPEATED_SECONDS` gets so many turns.
ROUNDS, REPEATED_SECONDS = 3, 0.25


@cache
def machine() -> polyc.Machine:
    """Calibrated in a process of its own, so that this one starts no threads."""
    return isolated(polyc.machine)


def roofline_seconds(flops: float, size: float, element_bytes: int, host: polyc.Machine, threads: int) -> float:
    """The time at peak arithmetic or, if longer, to read `size` bytes from the nearest level that holds them."""
    cores = min(threads, host.cores)
    bandwidth = min(cores * host.core_memory_bandwidth, host.memory_bandwidth)
    for level in reversed(host.caches):
        if size <= level.size * (1 if level.shared else cores):
            bandwidth = cores * level.bandwidth
    return max(flops / (host.peak_flops(element_bytes) * cores / host.cores), size / bandwidth)


def speedup(own: Measurement, rivals: Iterable[Measurement]) -> float | None:
    """The fastest rival's time over polyc's: a lower bound, if that rival was stopped."""
    fastest = min((rival for rival in rivals if rival.seconds), key=lambda rival: rival.seconds, default=None)
    if not fastest or not own.seconds:
        return None
    return (Bound if fastest.capped else float)(fastest.seconds / own.seconds)


def milliseconds(measurement: Measurement) -> float | None:
    return measurement.seconds and (Bound if measurement.capped else float)(measurement.seconds * 1e3)


class Entrant(NamedTuple):
    label: str
    contest: Contest
    contestant: str
    threads: int


def in_turns(table: Table, entrants: Sequence[Entrant], options: Options, rounds: int = ROUNDS) -> list[Measurement]:
    """The best measurement of each. Taking turns exposes all alike to whatever else the computer is doing."""
    results = [enter(table, *entrant, options) for entrant in entrants]
    for _ in range(rounds - 1):
        for position, (label, contest, contestant, threads) in enumerate(entrants):
            best = results[position]
            if best.seconds and best.seconds < REPEATED_SECONDS:
                again = contest.measure(contestant, threads)
                if again.problem:
                    _report(table, label, contestant, again.problem)
                results[position] = replace(best, seconds=min(best.seconds, again.seconds or best.seconds))
    return results


def _report(table: Table, label: str, contestant: str, problem: str) -> None:
    (table.failures if contestant == "polyc" else table.notes).append(f"{label}, {contestant}: {problem}")


def enter(table: Table, label: str, contest: Contest, contestant: str, threads: int, options: Options) -> Measurement:
    """Measure one contestant, or only build it, and tell the table of anything amiss."""
    if options.build_only:
        result = contest.build(contestant, threads)
    else:
        result = contest.measure(contestant, threads, None if contestant == "polyc" else options.limit)
    if result.problem:
        _report(table, label, contestant, result.problem)
    if result.remark:
        table.notes.append(f"{label}, {contestant}: {result.remark}")
    stopped = f'A peer is stopped after {options.limit:g} s, unchecked. ">" marks the bounds that follow from that.'
    if result.capped and stopped not in table.notes:
        table.notes.insert(0, stopped)
    outcome = f"{milliseconds(result):.3f} ms" if result.seconds else "failed" if result.problem else "built"
    print(f"{label}, {contestant}: {outcome}", file=sys.stderr, flush=True)
    return result


class Comparison:
    """Fills `table` a row at a time. `peers` are those that the suite has use for; the options may narrow them."""

    def __init__(self, title: str, options: Options, peers: Sequence[str] = PEERS) -> None:
        self.options = options
        self.peers = [peer for peer in peers if peer in options.peers]
        ratios = [heading for heading, rivals in RIVALS.items() if set(rivals) & set(self.peers)]
        if len(ratios) == 2:  # one kind of rival, which is therefore the best
            ratios.remove("vs best")
        columns = {heading: form for heading, form in COLUMNS.items() if heading in ratios or heading not in RIVALS}
        self.table = Table(title, columns, charted=tuple(heading for heading in ratios if heading != "vs best"))

    def add(self, label: str, workload: Workload, size: Size) -> dict[str, Any]:
        contest, threads = Contest(workload, size), self.options.threads
        applies = {"library": workload.library, "prange": workload.suits_parallel_numba}
        contestants = ["polyc", *(peer for peer in self.peers if applies.get(peer, True))]
        entrants = [Entrant(label, contest, name, threads) for name in contestants]
        row = self.row(label, workload, size, dict(zip(contestants, in_turns(self.table, entrants, self.options))))
        self.table.add(row)
        return row

    def add_spellings(self, family: str, spellings: Sequence[Workload], rounds: int) -> float | None:
        """A row for each spelling under polyc. Returns the slowest's time over the fastest's, if all have one."""
        size, threads = self.options.size, self.options.threads
        entrants = [Entrant(f"{family}: {each.name}", Contest(each, size), "polyc", threads) for each in spellings]
        results = in_turns(self.table, entrants, self.options, rounds)
        times = [own.seconds for own in results if own.seconds]
        self.table.columns["over fastest"] = ".2f"
        for entrant, each, own in zip(entrants, spellings, results):
            row = self.row(entrant.label, each, size, {"polyc": own})
            self.table.add(row | {"over fastest": own.seconds and own.seconds / min(times)})
        return max(times) / min(times) if len(times) == len(results) else None

    def row(self, label: str, workload: Workload, size: Size, results: dict[str, Measurement]) -> dict[str, Any]:
        own = results["polyc"]
        row: dict[str, Any] = {"kernel": label, "polyc compile s": own.compile_seconds}
        row |= {f"{name} ms": milliseconds(result) for name, result in results.items()}
        for heading, rivals in RIVALS.items():
            row[heading] = speedup(own, (results[rival] for rival in rivals if rival in results))
        if workload.tool:
            row["tool"] = workload.tool.name
        if own.seconds and workload.operations:
            flops, traffic = workload.flops(size), workload.compulsory_bytes(size)
            row["GFLOP/s"] = flops / own.seconds / 1e9
            bound = roofline_seconds(flops, traffic, workload.element_bytes, machine(), self.options.threads)
            row["roofline"] = bound / own.seconds
        return row

    def hold(self, name: str, heading: str, rows: Iterable[dict[str, Any]] | None = None, **targets: float) -> None:
        """Add the goals for one column of speed-ups, unless its peers were left out."""
        if heading in self.table.columns:
            rivals = " and ".join(rival for rival in RIVALS[heading] if rival in self.peers)
            ratios = (row[heading] for row in (self.table.rows if rows is None else rows))
            self.table.hold(f"{name} against {rivals}", ratios, **targets)
