"""Put the core, the caches and the threads together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from polyc.hardware import Machine
from polyc.ir import Buffer, Expr, Load, build
from polyc.ir.traversal import find, free_vars
from polyc.poly.analysis.legality import carried_reductions, scattered_sums
from polyc.poly.analysis.lifetimes import private_depth, users_of_temporaries
from polyc.poly.analysis.packing import operands
from polyc.poly.cost.core import Core
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.streams import Stream, streams
from polyc.poly.cost.traffic import Traffic, Use, fitting, scope, traffic
from polyc.poly.cost.work import trips, work
from polyc.poly.extraction.children import map_runs
from polyc.poly.model.scop import is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.tree import Leaf, Nest

#: The share of the lesser of computing and waiting that is not hidden behind the greater.
_UNHIDDEN = 0.7

#: What a line out of sequence costs at most, against one in a stream, by where it comes from.
_SCATTERED = {"private": 1.0, "shared": 2.0, "memory": 4.0}

#: The part of a shared cache that one thread can count on.
_SHARED_CACHE_SHARE = 0.75

#: Cycles to copy one element into a panel: in contiguous vectors, and transposed.
_COPY_CYCLES, _TRANSPOSE_CYCLES = 1.6, 4.0


@dataclass(frozen=True)
class Estimate:
    """`bytes` is what the core takes from each level of memory, and `bound` the limit that costs the most time:
    "compute", "latency", "threads" or one of those levels. `scratch` is the memory of temporaries and copies.
    """

    seconds: float
    flops: float
    bytes: Mapping[str, float]
    bound: str
    limits: Mapping[str, float]
    scratch: float = 0.0

    @property
    def intensity(self) -> float:
        """Operations for each byte from main memory."""
        return self.flops / max(self.bytes["memory"], 1.0)


def estimate(plan: Plan, machine: Machine, fixed: int = 0) -> Estimate:
    """A focused plan may share its `fixed` outermost loops with statements that it leaves out.

    An opaque statement is priced by its body until one of its children has steps. From then on, each child is
    priced by its own plan, times the number of its runs, and the statement keeps the rest and the first touch of data.
    """
    parents = {child.parent for child in plan.children}
    inner = {leaf: plan.child_plans(leaf) for leaf in plan.tree.leaves if leaf.statement in parents}
    inner = {leaf: children for leaf, children in inner.items() if not plan.children.keys().isdisjoint(children)}
    estimator = _Estimator(plan, machine, fixed, {leaf.statement for leaf in inner})
    total = estimator.run()
    for leaf, children in inner.items():
        own = replace(machine, cores=1) if any(level.loop.parallel for level in leaf.levels) else machine
        for child, child_plan in children.items():
            runs = estimator.shapes[leaf.statement].instances * prod(trips(each, plan.scop) for each in child.around)
            total = _with_child(total, estimate(child_plan, own), runs, estimator.speedup(leaf))
    return total


def _with_child(parent: Estimate, child: Estimate, runs: float, speedup: float) -> Estimate:
    limits = dict(parent.limits)
    for name, seconds in child.limits.items():
        limits[name] = limits.get(name, 0.0) + seconds * runs / speedup
    return Estimate(
        parent.seconds + child.seconds * runs / speedup,
        parent.flops + child.flops * runs,
        {level: max(size, child.bytes[level] * runs) for level, size in parent.bytes.items()},
        _bound(limits),
        limits,
        parent.scratch + child.scratch,
    )


def _bound(limits: Mapping[str, float]) -> str:
    return max(limits, key=lambda name: (limits[name], name == "compute"))


class _Estimator:
    def __init__(self, plan: Plan, machine: Machine, fixed: int, parents: Collection[str]) -> None:
        """The children of the `parents` are left out."""
        self.scop, self.tree, self.machine = plan.scop, plan.tree, machine
        self.own = dict(self.scop.statements)
        for name in parents:
            self.own[name] = replace(self.own[name], body=map_runs(self.own[name].body, lambda *_: ()))
        self.shapes = {leaf.statement: geometry(self.scop, leaf) for leaf in self.tree.leaves}
        self.cores = {
            leaf.statement: Core(self.scop, self.tree, leaf, self.shapes[leaf.statement], machine)
            for leaf in self.tree.leaves
        }
        self.homes = _homes(plan, fixed)
        self.packed = self._packed()
        self.uses = {leaf.statement: self._uses(leaf) for leaf in self.tree.leaves}

    def run(self) -> Estimate:
        machine = self.machine
        levels = [*(cache.name for cache in machine.caches), "memory"]
        everything = [use for uses in self.uses.values() for use in uses]
        crossings = self._crossings(everything)
        moved = {name: sum(crossing.bytes.values()) for name, (crossing, _) in zip(levels[1:], crossings)}
        moved = {levels[0]: sum(map(self._accessed_bytes, self.tree.leaves)), **moved}
        # Statements of one nest on the same number of threads overlap their computing with one another's waiting.
        phases: dict[tuple[int, bool], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for leaf in self.tree.leaves:
            speedup = self.speedup(leaf)
            phase = phases[leaf.levels[0].loop.serial if leaf.levels else -1, speedup > 1]
            cycles, latency_bound = self._core(leaf)
            phase["latency" if latency_bound else "compute"] += cycles / machine.frequency / speedup
            rates = [cache.bandwidth * speedup for cache in machine.caches[1:]]
            rates.append(min(machine.core_memory_bandwidth * speedup, machine.memory_bandwidth))
            # A level's bandwidth is measured at the core, so it pays only for the lines that it serves itself.
            passed_on = 0.0
            for name, rate, (crossing, cold) in reversed(list(zip(levels[1:], rates, crossings))):
                size, effort = (cold * each[leaf.statement] for each in (crossing.bytes, crossing.effort))
                phase[name] += max(effort - passed_on, 0.0) / rate
                passed_on = size
        limits: dict[str, float] = defaultdict(float, threads=self._thread_seconds())
        seconds = limits["threads"]
        for phase in phases.values():
            parts = phase["compute"] + phase["latency"], sum(phase[name] for name in levels[1:])
            seconds += max(parts) + _UNHIDDEN * min(parts)
            for name, part in phase.items():
                limits[name] += float(part)
        flops = sum(work(self.scop, self.own[name]).operations * s.instances for name, s in self.shapes.items())
        return Estimate(float(seconds), flops, moved, _bound(limits), dict(limits), self._scratch(everything))

    def _crossings(self, everything: Sequence[Use]) -> list[tuple[Traffic, float]]:
        """For each cache, the traffic into it, and the share of that which a repeated call still has to fetch."""
        crossings = []
        for cache, source in zip(self.machine.caches, (*self.machine.caches[1:], None)):
            capacity = cache.size * (_SHARED_CACHE_SHARE if cache.shared else 1)
            dearest = _SCATTERED["memory" if source is None else "shared" if source.shared else "private"]
            cold = 1 - fitting(scope(everything, 0), capacity)
            crossing = traffic(self.tree.roots, self.uses, capacity, dearest, self.machine.column_cost)
            crossings.append((crossing, cold))
        return crossings

    def _accessed_bytes(self, leaf: Leaf) -> float:
        accessed = (use.stream for use in self.uses[leaf.statement])
        return sum(len(s.offsets) * s.buffer.dtype.size for s in accessed) * self.shapes[leaf.statement].instances

    def _packed(self) -> dict[tuple[str, Stream], tuple[int, Expr]]:
        """For each stream that is read from a copy: the depth inside the loop that makes it, and what is copied."""
        packed: dict[tuple[str, Stream], tuple[int, Expr]] = {}
        for nest in self.tree.nests:
            for packing in nest.loop.packings:
                found = operands(self.scop, nest, packing)
                buffers = self.scop.buffers_named(packing.array, nest.statements) if found is None else []
                for leaf in nest.leaves:
                    for stream in streams(self.scop, self.shapes[leaf.statement]):
                        values = [
                            o.value
                            for o in found or ()
                            if o.leaf.statement == leaf.statement and set(find(o.value, Load)) & set(stream.loads)
                        ]
                        if values or stream.buffer in buffers:
                            packed[leaf.statement, stream] = (nest.depth + 1, values[0] if values else build.ZERO)
        return packed

    def _uses(self, leaf: Leaf) -> list[Use]:
        shape, blocks, uses = self.shapes[leaf.statement], self.cores[leaf.statement].blocks, []
        for stream in streams(self.scop, shape):
            if (leaf.statement, stream) in self.packed:
                uses.append(Use(leaf, shape, blocks, stream, self.packed[leaf.statement, stream][0], dense=True))
                continue
            home = self.homes.get(stream.buffer, 0)
            if stream.buffer.shape and (
                not home or any(stream.varies[home:]) or stream.hidden.any()
            ):  # else it is a register
                uses.append(Use(leaf, shape, blocks, stream, home))
        return uses

    def _core(self, leaf: Leaf) -> tuple[float, bool]:
        """Cycles, copying included, and whether a recurrence sets them."""
        uses = self.uses[leaf.statement]
        packed = {use.stream: self.packed[leaf.statement, use.stream][1] for use in uses if use.dense}
        cycles, latency_bound = self.cores[leaf.statement].cycles([use.stream for use in uses], packed)
        own, whole = self.own[leaf.statement], self.scop.statements[leaf.statement]
        if own is not whole:
            cycles *= work(self.scop, own).slots / max(work(self.scop, whole).slots, 1.0)
        for use in (use for use in uses if use.dense):
            vector = next(
                (d for d, level in enumerate(leaf.levels) if level.loop.vector and use.stream.varies[d]), None
            )
            each = _COPY_CYCLES if vector is None or use.stream.steps[vector] == 1 else _TRANSPOSE_CYCLES
            copied = use.runs(use.start) * use.elements(use.start)
            cycles += each * copied / self.machine.lanes(use.stream.buffer.dtype.size)
        return cycles, latency_bound

    def speedup(self, leaf: Leaf) -> float:
        depth = next((d for d, level in enumerate(leaf.levels) if level.loop.parallel), None)
        if depth is None:
            return 1.0
        shape, cores, last = self.shapes[leaf.statement], self.machine.cores, depth
        while leaf.levels[last].loop.collapsed:
            last += 1
        if last > depth:
            tasks = prod(shape.trip(d) for d in range(depth, last + 1))
            return tasks / -(-tasks // cores) if tasks else 1.0
        return max(1.0, cores / max(shape.padding(depth, cores), 1.0))

    def _thread_seconds(self) -> float:
        nests = [
            n
            for n in self.tree.nests
            if n.loop.parallel and not any(lv.loop.parallel for lv in n.leaves[0].levels[: n.depth])
        ]
        if not nests or self.machine.cores == 1:
            return 0.0
        return self.machine.wake_seconds + sum(self._dispatch_seconds(nest) for nest in nests)

    def _dispatch_seconds(self, nest: Nest) -> float:
        """Starting and joining the threads; handing them what was last in another core's cache; combining sums."""
        machine, uses = self.machine, [use for leaf in nest.leaves for use in self.uses[leaf.statement]]
        runs = max(self.shapes[name].runs(nest.depth) for name in nest.statements)
        shared = [use.footprint(nest.depth)[0] for use in uses if use.start <= nest.depth]
        handed = 0.1 * min(sum(shared), machine.private_cache.size) / machine.core_memory_bandwidth
        # Bins of a symbolic size are copied only where the call shows that this is cheap.
        tested = {buffer for buffer in scattered_sums(self.scop, nest) if free_vars(buffer)}
        summed = set(carried_reductions(self.scop, nest)) - tested
        sums = max((use.footprint(nest.depth)[0] for use in uses if use.stream.buffer in summed), default=0.0)
        return runs * (2 * machine.dispatch_seconds + handed + 3 * machine.cores * sums / machine.core_memory_bandwidth)

    def _scratch(self, uses: Sequence[Use]) -> float:
        sizes: dict[object, float] = defaultdict(float)
        for use in uses:
            if use.dense or use.stream.buffer in self.scop.temporaries:
                key = use.stream.key if use.dense else use.stream.buffer
                sizes[key] = max(sizes[key], use.footprint(use.start)[0])
        return sum(sizes.values())


def _homes(plan: Plan, fixed: int) -> dict[Buffer, int]:
    """The depth at which each temporary is allocated. Of one that is also used outside a focused plan, only so much is
    known: at best it is private to the `fixed` loops.
    """
    scop, users = plan.scop, users_of_temporaries(plan.scop, plan.tree)
    others = (statement for name, statement in scop.statements.items() if name not in plan.tree.positions)
    outside = {memory for statement in others for memory in statement.touched} if users else set()
    homes = {buffer: private_depth(scop, buffer, leaves) for buffer, leaves in users.items()}
    return {
        buffer: min(home, fixed * any(map(is_private_axis, buffer.shape))) if buffer.name in outside else home
        for buffer, home in homes.items()
    }
