"""What all rules share: the budget, the prices, the choice among candidates, and the record of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from polyc.hardware import Machine
from polyc.ir import Expr, Op
from polyc.ir.algebra import linear
from polyc.limits import RETAINED_BYTES
from polyc.poly import sets
from polyc.poly.cost import Estimate, estimate
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.work import work
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.plan import Plan, Step
from polyc.poly.tree import Leaf, Level, Nest, nests_at, nests_in

#: The seconds that a plan would take, or anything else to minimize.
CostFunction = Callable[[Plan], float]

#: A way to schedule a nest, with a few words on it. None stands for one that turned out to be illegal.
Candidate = tuple[str, Plan | None]

#: A later candidate must win by this factor, so that the simpler one is kept when the estimate cannot tell them apart.
_MARGIN = 0.98

#: A nest with less than this share of the work, or fewer cycles than this, is not worth compile time.
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_CYCLES = 0.0004, 1500

#: A longer body has few candidates, and must not use up the trials by its length alone.
_MOST_CHARGED = 64


@dataclass(frozen=True)
class Decision:
    """The candidates for one nest with their costs, the chosen one first."""

    subject: str
    options: tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class SearchScope:
    """What is left to decide: the loops from `depth` inwards, which may use `threads` and vector `lanes`.

    Inside `tiled` loops, the data is in cache already.
    """

    depth: int = 0
    threads: bool = True
    lanes: bool = True
    tiled: bool = False

    def inside(self, loops: int = 1, **changes: bool) -> SearchScope:
        return replace(self, depth=self.depth + loops, **changes)


#: Finishes a focused plan that has no steps yet.
Strategy = Callable[["Search", Plan, SearchScope], Plan]


@dataclass
class Search:
    """`overrides` forces the candidate for a subject. Once the `trials` are used up, choices are the quickest.

    A trial is one statement in one candidate. No clock is read, so the load on the machine cannot change a schedule.
    """

    machine: Machine
    total_work: float
    scratch_limit: float
    arrange: Strategy
    cost: CostFunction | None = None
    overrides: Mapping[str, str] = field(default_factory=dict)
    trials: float = inf
    #: The trials that are kept for the recipes. The beam leaves them alone.
    reserve: float = 0.0
    ran_out: bool = False
    _decisions: list[tuple[Step | None, Decision]] = field(default_factory=list)
    _results: dict[Hashable, tuple[Plan, Plan]] = field(default_factory=dict)
    _estimates: dict[Hashable, Estimate] = field(default_factory=dict)

    def is_late(self) -> bool:
        self.ran_out = self.ran_out or self.trials <= 0
        return self.ran_out

    def may_explore(self) -> bool:
        return self.trials > self.reserve

    def charge(self, plan: Plan) -> None:
        """Count a try at arranging these statements."""
        self.trials -= min(len(plan.tree.leaves), _MOST_CHARGED)

    def is_negligible(self, plan: Plan, share: float = _NEGLIGIBLE_SHARE) -> bool:
        return rough_work(plan.scop, plan.tree.leaves) < max(share * self.total_work, _NEGLIGIBLE_CYCLES)

    def could_use_threads(self, plan: Plan, scope: SearchScope) -> bool:
        """Is each run of these loops long enough to pay for a dispatch, and are all together worth a wake-up?"""
        machine, leaves = self.machine, plan.tree.leaves
        seconds = rough_work(plan.scop, leaves) / machine.frequency / 4
        runs = max(geometry(plan.scop, leaf).runs(min(scope.depth, len(leaf.levels))) for leaf in leaves)
        return (
            scope.threads
            and machine.cores > 1
            and seconds > machine.wake_seconds / 2 + 2 * runs * machine.dispatch_seconds
        )

    def best(
        self, plan: Plan, scope: SearchScope, candidates: Iterable[Candidate], margin: float = _MARGIN, topic: str = ""
    ) -> Plan:
        """The cheapest candidate that keeps to the scratch limit, or `plan` itself if there is none."""
        found = list(self._within_budget(candidates))
        if len(found) < 2:
            return found[0][1] if found else plan
        prices = [self.price(candidate, scope) for _, candidate in found]
        allowed = max(self.scratch_limit, min(scratch for _, scratch in prices))
        found = [each for each, (_, scratch) in zip(found, prices) if scratch <= allowed]
        costs = [cost for cost, scratch in prices if scratch <= allowed]
        winner = 0
        for position, cost in enumerate(costs):
            winner = position if cost < costs[winner] * margin else winner
        subject = topic + ", ".join(plan.tree.positions)
        subject += f" inside {plan.tree.leaves[0].levels[scope.depth - 1].name}" if scope.depth else ""
        labels = [label for label, _ in found]
        winner = labels.index(self.overrides[subject]) if self.overrides.get(subject) in labels else winner
        ranked = sorted(range(len(found)), key=lambda position: (position != winner, costs[position]))
        steps = found[winner][1].steps
        self._decisions.append(
            (steps[-1] if steps else None, Decision(subject, tuple((labels[k], costs[k]) for k in ranked)))
        )
        return found[winner][1]

    def decisions(self, plan: Plan) -> tuple[Decision, ...]:
        """Those that led to this plan, and not to candidates that lost."""
        taken = {id(step) for step in plan.steps}
        return tuple({d.subject: d for step, d in self._decisions if step is None or id(step) in taken}.values())

    def within(self, plan: Plan, statements: Sequence[str], scope: SearchScope) -> Plan:
        """The plan with some neighbouring statements scheduled."""
        return plan.merge(statements, self.remembered(self.arrange, plan.focus(statements), scope))

    def inner(self, plan: Plan, scope: SearchScope) -> Plan:
        return self.within(plan, list(plan.tree.positions), scope)

    def remembered(self, strategy: Strategy, plan: Plan, scope: SearchScope) -> Plan:
        """What a strategy makes of a plan. If it has seen such a plan before, its steps are taken again."""
        key = strategy, scope, signature(plan)
        if key in self._results:
            before, result = self._results[key]
            if before.scop is plan.scop and before.tree.leaves == plan.tree.leaves:
                return result
            if replayed := plan.attempt(*result.steps):
                return replayed
        self._results[key] = plan, strategy(self, plan, scope)
        return self._results[key][1]

    def estimate(self, plan: Plan, scope: SearchScope) -> Estimate:
        key = scope.depth, signature(plan)
        if key not in self._estimates:
            self._estimates[key] = estimate(plan, self.machine, scope.depth)
        return self._estimates[key]

    def price(self, plan: Plan, scope: SearchScope) -> tuple[float, float]:
        """A candidate's cost, and its bytes of scratch memory."""
        result = self.estimate(plan, scope)
        if self.cost:
            return self.cost(plan), result.scratch
        return result.seconds + self._page_faults(plan, scope), result.scratch

    def _page_faults(self, plan: Plan, scope: SearchScope) -> float:
        """The seconds to clear and map scratch memory that is too large to be kept from call to call.

        Only a plan with all the users of its temporaries has a say in their size.
        """
        scratch, statements = self.estimate(plan, scope).scratch, plan.scop.statements
        if scratch <= RETAINED_BYTES:
            return 0.0
        inside = frozenset().union(*(statements[name].touched for name in plan.tree.positions))
        others = (each for name, each in statements.items() if name not in plan.tree.positions)
        outside = frozenset().union(*(each.touched for each in others))
        is_shared = any(buffer.name in inside & outside for buffer in plan.scop.temporaries)
        return 0.0 if is_shared else 2 * scratch / self.machine.core_memory_bandwidth

    def _within_budget(self, candidates: Iterable[Candidate]) -> Iterator[tuple[str, Plan]]:
        for label, candidate in candidates:
            if candidate is not None:
                self.charge(candidate)
                yield label, candidate
                if self.is_late():
                    return


def signature(plan: Plan) -> Hashable:
    """Equal for plans that run the same statements in the same way, whatever steps led to them."""
    leaves = plan.tree.leaves
    return plan.scop.folds, *(
        (
            plan.scop.statements[leaf.statement],
            leaf.shared_depth(before),
            *((level.name, level.value, level.loop.marks) for level in leaf.levels),
        )
        for before, leaf in zip((Leaf(""), *leaves), leaves)
    )


def open_nests(plan: Plan, scope: SearchScope) -> list[Nest]:
    """The nests that are still to be finished: none of their loops has a mark."""
    nests = nests_at(plan.tree.leaves, scope.depth)
    return [n for n in nests if all(level.loop.is_plain for leaf in n.leaves for level in leaf.levels[scope.depth :])]


def is_strip(level: Level) -> bool:
    """Does the loop count blocks of iterations?"""
    return any(isinstance(atom, Op) and atom.name == "floordiv" for atom in linear(level.value).terms)


def holds_strips(nest: Nest) -> bool:
    """Does it run several nests a strip at a time, itself or in a tile loop further in?"""
    loops = (loop for loop in nests_in([nest]) if loop.depth == nest.depth or loop.name.endswith("_tile"))
    return any(is_strip(loop.leaves[0].levels[loop.depth]) and len(loop.children) > 1 for loop in loops)


def rough_work(scop: Scop, leaves: Iterable[Leaf]) -> float:
    """Scalar cycles, give or take."""
    return sum(
        geometry(scop, leaf).instances * (1 + work(scop, statement).slots + len(statement.accesses)) / 3
        for leaf in leaves
        for statement in [scop.statements[leaf.statement]]
    )


def heaviest(plan: Plan) -> Leaf:
    return max(plan.tree.leaves, key=lambda leaf: rough_work(plan.scop, [leaf]))


def divides(scop: Scop, statement: Statement, test: Expr) -> bool:
    """Does a condition hold for some instances, and fail for others?"""
    domain, holds = statement.domain & scop.context, sets.where(test)
    return not domain.is_disjoint(holds) and not domain.is_subset(holds)


def reference(leaf: Leaf, depth: int) -> str:
    return f"{leaf.statement}.{leaf.levels[depth].name}"


def even_size(extent: float, largest: float, multiple: int = 1, tiles_multiple: int = 1) -> int:
    """The size of the fewest equal tiles that are no larger than `largest`, each count rounded up to its multiple."""
    extent = max(round(extent), 1)
    tiles = -(-extent // max(int(largest) // multiple * multiple, multiple))
    tiles = -(-tiles // tiles_multiple) * tiles_multiple
    return -(-extent // (tiles * multiple)) * multiple
