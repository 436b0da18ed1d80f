"""The scheduler's entry."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf, prod

from polyc.hardware import Machine
from polyc.limits import SCRATCH_PER_THREAD
from polyc.poly import sets
from polyc.poly.auto.arrangement import arrange
from polyc.poly.auto.promises import with_promised_threads
from polyc.poly.auto.rules.preparation import prepare
from polyc.poly.auto.search import CostFunction, Decision, Search, SearchScope, Strategy, rough_work
from polyc.poly.cost.sizes import has_known_sizes, typical_shape
from polyc.poly.extraction.children import Child
from polyc.poly.model.scop import Scop, is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.schedule.marked_loops import requested_plan
from polyc.poly.steps import Keep, Vectorize
from polyc.poly.tree import Leaf

#: Nominal seconds of searching, after which the remaining nests get a simple schedule.
DEFAULT_BUDGET = 8.0

#: What a nominal second buys, on any machine: trials of the search, and operations of ISL. A trial takes up to
#: about 5,000 operations, so the trials run out first, and the nests that are done by then keep their schedules.
_TRIALS_PER_SECOND, _OPERATIONS_PER_SECOND = 300, 2_000_000

#: More operations for ISL to finish that simple schedule with, and as many again for the source order if it cannot.
_GRACE = 2_000_000


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    decisions: tuple[Decision, ...] = ()
    out_of_budget: bool = False


#: Decides the loops of one plan, and leaves its children alone.
Scheduler = Callable[[Plan, Machine, CostFunction | None], Outcome]


def autoschedule(
    scop: Scop,
    machine: Machine,
    cost: CostFunction | None = None,
    budget: float | None = DEFAULT_BUDGET,
    overrides: Mapping[str, str] | None = None,
) -> Outcome:
    """A schedule for a scop and for its children, each of which has a `budget` of its own.

    `overrides` names, by a decision's subject, the candidate to take whatever its cost.
    """
    search = partial(search_tree, budget=budget, overrides=overrides)
    return with_children(search(Plan.source_order(scop), machine, cost), machine, cost, search)


def schedule_children(plan: Plan, machine: Machine) -> Outcome:
    """The plan with a schedule for each child that is still open. All else stays as it is."""
    return with_children(Outcome(plan), machine, None, None)


def with_children(
    outcome: Outcome,
    machine: Machine,
    cost: CostFunction | None,
    for_open: Scheduler | None,
    for_others: Scheduler | None = None,
) -> Outcome:
    """Decide the children of a plan, outer ones first, since the loops around a child settle what is left for it.

    With no `for_open`, an open child gets the default search. With no `for_others`, the rest stay as they are.
    """
    is_awake = any(nest.loop.parallel for nest in outcome.plan.tree.marked)
    for leaf in outcome.plan.tree.leaves:
        own = replace(machine, cores=1) if any(level.loop.parallel for level in leaf.levels) else machine
        for child, plan in outcome.plan.child_plans(leaf).items():
            in_parent = cost and partial(_cost_in_parent, cost, outcome.plan, child)
            if plan.is_open:
                # Loops whose length comes from data may be far too short to be worth waking the workers.
                may_thread = is_awake or has_known_sizes(child.scop) or child.scop.promises
                inner = _decided(child, plan, own if may_thread else replace(own, cores=1), in_parent, for_open)
            else:
                inner = for_others(plan, own, in_parent) if for_others else Outcome(plan)
            inner = with_children(inner, own, in_parent, for_open, for_others)
            outcome = Outcome(
                outcome.plan.with_child(child, inner.plan),
                outcome.decisions + inner.decisions,
                outcome.out_of_budget or inner.out_of_budget,
            )
    return outcome


def _decided(
    child: Child, plan: Plan, machine: Machine, cost: CostFunction | None, search: Scheduler | None
) -> Outcome:
    """A schedule for an open child. It always has a step, so that a replay does not search again."""
    if not plan.tree.nests:
        return Outcome(plan)
    if not plan.steps and (requested := requested_plan(child.run, child.scop)):
        outcome = Outcome(requested)
    elif search or plan.steps:
        outcome = (search or search_tree)(plan, machine, cost)
    else:
        # Every estimate and listing of a hand-made schedule asks for this again.
        outcome = child.memo[machine] = child.memo.get(machine) or search_tree(plan, machine, None)
    if outcome.plan.is_open:
        return replace(outcome, plan=outcome.plan.apply(Keep(outcome.plan.tree.nests[0].reference)))
    return outcome


def _cost_in_parent(cost: CostFunction, parent: Plan, child: Child, candidate: Plan) -> float:
    """A caller's cost function sees a candidate for a child within the statement that holds it."""
    alone = parent.focus([child.parent])
    return cost(
        replace(alone, steps=candidate.steps, children={**parent.children, child: replace(candidate, is_open=False)})
    )


def search_tree(
    plan: Plan,
    machine: Machine,
    cost: CostFunction | None,
    budget: float | None = DEFAULT_BUDGET,
    overrides: Mapping[str, str] | None = None,
) -> Outcome:
    """A schedule for the plan's own tree, which is in source order."""
    if not plan.tree.nests:
        return Outcome(plan)
    try:
        with sets.budget(inf if budget is None else budget * _OPERATIONS_PER_SECOND + _GRACE):
            search = new_search(plan, machine, arrange, cost, budget, overrides)
            found = arrange(search, prepare(search, plan), SearchScope())
            found = with_promised_threads(found, machine)
            found.verify()
            return Outcome(found, search.decisions(found), search.ran_out)
    except sets.OutOfBudget:
        return Outcome(_vectorized(plan), out_of_budget=True)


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
    strategy: Strategy,
    cost: CostFunction | None,
    budget: float | None,
    overrides: Mapping[str, str] | None = None,
) -> Search:
    trials = inf if budget is None else budget * _TRIALS_PER_SECOND
    limit = _own_bytes(plan.scop) + SCRATCH_PER_THREAD * machine.cores
    reserve = 0 if budget is None else trials / 2
    total_work = rough_work(plan.scop, plan.tree.leaves)
    return Search(machine, total_work, limit, strategy, cost, overrides or {}, trials, reserve)


def _own_bytes(scop: Scop) -> int:
    """The arrays as the source declares them."""
    buffers = {access.buffer for statement in scop.statements.values() for access in statement.accesses}
    declared = (
        (b, [n for n, extent in zip(typical_shape(b, scop), b.shape) if not is_private_axis(extent)]) for b in buffers
    )
    return sum(buffer.dtype.size * prod(shape) for buffer, shape in declared)
