"""Bounds on what a better schedule of the same statements could save. They take no search, and no test of legality."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from polyc.hardware import Machine
from polyc.ir import Buffer
from polyc.poly.analysis.legality import element_bytes
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.roofline import Estimate
from polyc.poly.cost.streams import footprint, streams
from polyc.poly.cost.work import work
from polyc.poly.plan import Plan
from polyc.poly.tree import Leaf, nests_at

#: What the best code completes in a cycle: arithmetic alone, and with loads and stores.
_OPERATIONS, _INSTRUCTIONS = 2.0, 3.0


@dataclass(frozen=True)
class Headroom:
    """Shares of the estimated time. `core` is the computing beyond that of full vectors on all cores.

    The others are waits for data that was in a core's own cache before: `within` the same nest, or `between` nests.
    """

    core: float
    within: float
    between: float


def headroom(plan: Plan, machine: Machine, fixed: int, cores: int, result: Estimate) -> Headroom:
    """For the nests inside the `fixed` outermost loops, whose estimate is `result`."""
    computing = result.limits.get("compute", 0.0) + result.limits.get("latency", 0.0)
    far = [cache.name for cache in machine.caches if cache.size > machine.private_cache.size]
    waiting = sum(result.limits.get(name, 0.0) for name in (*far, "memory"))
    apart = sum(sum(_compulsory(plan, nest.leaves, fixed).values()) for nest in nests_at(plan.tree.leaves, fixed))
    together = _compulsory(plan, plan.tree.leaves, fixed)
    runs = max(geometry(plan.scop, leaf).runs(fixed) for leaf in plan.tree.leaves)
    last = machine.caches[-1]
    rate = min(machine.core_memory_bandwidth * cores, machine.memory_bandwidth)
    rate = last.bandwidth * cores if apart <= 2 * runs * last.size else rate
    seconds = max(result.seconds, 1e-12)
    return Headroom(
        (computing - _least_cycles(plan, machine) / machine.frequency / cores) / seconds,
        (waiting - apart / rate) / seconds,
        min(waiting, (apart - sum(together.values())) / rate) / seconds,
    )


def fits_in_cache(plan: Plan, machine: Machine, fixed: int) -> bool:
    """Does a core's own cache hold all that one iteration of the `fixed` outermost loops touches?"""
    sizes: dict[Buffer, float] = {}
    for leaf in plan.tree.leaves:
        shape = geometry(plan.scop, leaf)
        for stream in streams(plan.scop, shape):
            sizes[stream.buffer] = max(sizes.get(stream.buffer, 0.0), float(footprint(stream, shape).bytes[fixed]))
    return sum(sizes.values()) <= machine.private_cache.size


def _least_cycles(plan: Plan, machine: Machine) -> float:
    cycles = 0.0
    for leaf in plan.tree.leaves:
        statement = plan.scop.statements[leaf.statement]
        slots, moves = work(plan.scop, statement).slots, sum(not access.reduction for access in statement.accesses)
        vectors = geometry(plan.scop, leaf).instances / machine.lanes(element_bytes([statement]))
        cycles += vectors * max(slots / _OPERATIONS, (slots + moves) / _INSTRUCTIONS)
    return cycles


def _compulsory(plan: Plan, leaves: Iterable[Leaf], fixed: int) -> dict[Buffer, float]:
    """The bytes that move if each array is fetched once in each iteration of the fixed loops, and written back once.

    A temporary that no other statement uses need not move at all.
    """
    scop, shapes = plan.scop, {leaf.statement: geometry(plan.scop, leaf) for leaf in leaves}
    outside = frozenset().union(*(other.touched for name, other in scop.statements.items() if name not in shapes))
    moved: dict[Buffer, float] = {}
    for shape in shapes.values():
        for stream in streams(scop, shape):
            if stream.buffer not in scop.temporaries or stream.buffer.name in outside:
                size = float(footprint(stream, shape).bytes[fixed]) * shape.runs(fixed) * (2 if stream.writes else 1)
                moved[stream.buffer] = max(moved.get(stream.buffer, 0.0), size)
    return moved
