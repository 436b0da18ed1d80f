"""Put a `prange` on threads where the search could not see that they pay.

    for t in prange(threads):                            for t in range(threads):  # parallel
        for k in range(first[t], first[t + 1]):     ->       for k in range(first[t], first[t + 1]):
            ...                                                  ...

The estimate must guess the length of the inner loop. The user knows it, and has asked for threads.
"""

from __future__ import annotations

from polyc.hardware import Machine
from polyc.ir import For, While, build
from polyc.ir.traversal import find
from polyc.limits import MOST_BINS
from polyc.poly.analysis.legality import carried_reductions
from polyc.poly.auto.search import rough_work
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import has_known_sizes, typical
from polyc.poly.model.control import is_typical
from polyc.poly.plan import Plan
from polyc.poly.steps import Parallel
from polyc.poly.tree import Nest, nests_in


def with_promised_threads(plan: Plan, machine: Machine) -> Plan:
    for promise in plan.scop.promises:
        if machine.cores == 1 or promise.doubt:
            continue
        for reference in [nest.reference for nest in plan.tree.nests if _level_origin(nest) == promise.origin]:
            nest = plan.tree.resolve_one(reference)
            is_wanted = _has_unknown_length(plan, nest) or bool(promise.arrays) and _is_long(plan, nest, machine)
            if is_wanted and not _has_threads(nest) and not _has_large_sums(plan, nest):
                plan = plan.attempt(Parallel(reference)) or plan
    return plan


def _level_origin(nest: Nest) -> str:
    return nest.leaves[0].levels[nest.depth].origin


def _has_threads(nest: Nest) -> bool:
    around = (level.loop for level in nest.leaves[0].levels[: nest.depth])
    return any(loop.parallel for loop in (*around, *(inner.loop for inner in nests_in([nest]))))


def _has_unknown_length(plan: Plan, nest: Nest) -> bool:
    bodies = tuple(plan.scop.statements[name].body for name in nest.statements)
    spans = (typical(loop.stop - loop.start, plan.scop) for loop in find(bodies, For))
    return not has_known_sizes(plan.scop) or bool(find(bodies, While)) or None in spans


def _is_long(plan: Plan, nest: Nest, machine: Machine) -> bool:
    """Does one run take longer than it takes to wake the workers?"""
    runs = max(geometry(plan.scop, leaf).runs(nest.depth) for leaf in nest.leaves)
    return rough_work(plan.scop, nest.leaves) / machine.frequency > runs * machine.wake_seconds


def _has_large_sums(plan: Plan, nest: Nest) -> bool:
    sizes = (build.product(buffer.shape) for buffer in carried_reductions(plan.scop, nest))
    return any(is_typical(build.lt(MOST_BINS, size), plan.scop.estimates) for size in sizes)
