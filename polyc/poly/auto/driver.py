"""The scheduler's entry."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf, prod

from polyc.hardware import Machine
from polyc.poly import sets
from polyc.poly.auto.arrangement import arrange
from polyc.poly.auto.rules.preparation import prepare
from polyc.poly.auto.search import CostFunction, Decision, Search, SearchScope, rough_work
from polyc.poly.cost.sizes import typical_shape
from polyc.poly.model.scop import Scop, is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.steps import Vectorize
from polyc.poly.tree import Leaf

#: Seconds of searching, after which the remaining nests get a simple schedule.
DEFAULT_BUDGET = 8.0

#: Seconds more for ISL to finish that simple schedule in, and as many again for the source order if it cannot.
_GRACE = 2.0

#: Scratch memory may be as large as the program's own arrays, and this much more for each thread.
_SCRATCH_PER_THREAD = 16 << 20


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    decisions: tuple[Decision, ...] = ()
    ran_out_of_time: bool = False


def autoschedule(
    scop: Scop,
    machine: Machine,
    cost: CostFunction | None = None,
    budget: float | None = DEFAULT_BUDGET,
    overrides: Mapping[str, str] | None = None,
) -> Outcome:
    """A schedule for a model. `overrides` names, by a decision's subject, the candidate to take whatever its cost."""
    plan = Plan.source_order(scop)
    if not plan.tree.nests:
        return Outcome(plan)
    try:
        with sets.budget(None if budget is None else budget + _GRACE):
            search = new_search(plan, machine, arrange, cost, budget, overrides)
            found = arrange(search, prepare(search, plan), SearchScope())
            found.verify()
            return Outcome(found, search.decisions(found), search.ran_out)
    except sets.OutOfBudget:
        return Outcome(_vectorized(plan), ran_out_of_time=True)


def _vectorized(plan: Plan) -> Plan:
    """The source order, with as many of its innermost loops in lanes as can be checked quickly."""
    with suppress(sets.OutOfBudget), sets.budget(_GRACE):
        for nest in plan.tree.nests:
            if all(isinstance(child, Leaf) for child in nest.children):
                plan = plan.attempt(Vectorize(nest.reference)) or plan
    return plan


def new_search(
    plan: Plan,
    machine: Machine,
    strategy: Callable[[Search, Plan, SearchScope], Plan],
    cost: CostFunction | None,
    budget: float | None,
    overrides: Mapping[str, str] | None = None,
) -> Search:
    deadline = inf if budget is None else time.thread_time() + budget
    limit = _own_bytes(plan.scop) + _SCRATCH_PER_THREAD * machine.cores
    return Search(machine, rough_work(plan.scop, plan.tree.leaves), limit, strategy, cost, overrides or {}, deadline)


def _own_bytes(scop: Scop) -> int:
    """The arrays as the source declares them."""
    buffers = {access.buffer for statement in scop.statements.values() for access in statement.accesses}
    declared = (
        (b, [n for n, extent in zip(typical_shape(b, scop), b.shape) if not is_private_axis(extent)]) for b in buffers
    )
    return sum(buffer.dtype.size * prod(shape) for buffer, shape in declared)
