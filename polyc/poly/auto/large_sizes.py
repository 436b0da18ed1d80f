"""Larger examples for symbolic sizes, at which the search can tell whether threads would pay."""

from __future__ import annotations

from dataclasses import replace

from polyc.hardware import Machine
from polyc.ir import Function, Var, build
from polyc.ir.analysis.work import PLENTY, most_operations
from polyc.ir.interpreter import evaluator
from polyc.ir.traversal import free_vars
from polyc.poly import sets
from polyc.poly.cost import estimate
from polyc.poly.cost.sizes import UNKNOWN_SIZE, typical
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan

#: In wake-ups of the workers: a run shorter than the first says little about threads, and one of the second enough.
_SHORT, _LONG = 4, 32
_MOST_DOUBLINGS = 24


def has_threads(plan: Plan) -> bool:
    return any(nest.loop.parallel for member in plan.family() for nest in member.tree.marked)


def larger_estimates(function: Function, plan: Plan, machine: Machine) -> dict[str, int] | None:
    """Estimates for long runs, if a plan has no threads, and its runs are short only because its examples are small.

    All sizes double together, which keeps the relations among them. If the context forbids that, as an array of
    fixed width does, they double one by one.
    """
    if machine.cores == 1 or has_threads(plan):
        return None
    work = most_operations(function)
    sizes = free_vars(work)
    if not sizes or not 0 < (seconds := estimate(plan, machine).seconds) < _SHORT * machine.wake_seconds:
        return None
    estimates = {
        **plan.scop.estimates,
        **{v.name: max(plan.scop.estimates.get(v.name, UNKNOWN_SIZE), 1) for v in sizes},
    }
    others = [p for p in function.params if isinstance(p, Var) and p not in sizes and estimates.get(p.name, 0) > 1]
    work_at = evaluator(work)
    first = int(work_at(estimates))
    wanted = min(first * _LONG * machine.wake_seconds / seconds, PLENTY)
    for _ in range(_MOST_DOUBLINGS):
        if work_at(estimates) >= wanted:
            break
        if together := _doubled(plan.scop, estimates, [*sizes, *others]):
            estimates = together
        else:
            for size in sizes:
                estimates = _doubled(plan.scop, estimates, [size]) or estimates
    return estimates if work_at(estimates) > first else None


def _doubled(scop: Scop, estimates: dict[str, int], sizes: list[Var]) -> dict[str, int] | None:
    """None if no call can have such sizes."""
    doubled = estimates | {size.name: 2 * estimates[size.name] for size in sizes}
    if any(doubled[size.name] > size.dtype.limits[1] for size in sizes):
        return None
    larger = replace(scop, estimates=doubled, memo={})
    values = {name: typical(sets.variable_named(name), larger) for name in sets.names(scop.context)}
    point = sets.where(*(build.eq(Var(name), value) for name, value in values.items() if value is not None))
    return None if scop.context.is_disjoint(point) else doubled
