"""Look for steps that would make a refused one legal. A repair is offered only after it has been checked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from polyc.errors import ScheduleError
from polyc.ir import Buffer, FloatMode, Store
from polyc.poly import sets, steps
from polyc.poly.analysis.legality import Violation
from polyc.poly.analysis.refusal import refusal
from polyc.poly.model.reductions import accumulation_of
from polyc.poly.model.scop import Statement, label_of
from polyc.poly.plan import Plan, Step

_MOST_TRIALS, _MOST_ROUNDS = 16, 5
_STEEPEST_SKEW, _LONGEST_SHIFT = 8, 1024

Steps = tuple[Step, ...]


def apply_or_advise(plan: Plan, step: Step) -> Plan:
    """`plan.apply(step)`, with a repair in the refusal where there is one."""
    outcome = plan.outcome(step)
    if isinstance(outcome, Plan):
        return outcome
    error = refusal(plan.scop, step.action(), outcome)
    error.advise = partial(_advice, plan, step, outcome)
    raise error


def _advice(plan: Plan, step: Step, violation: Violation) -> str | None:
    def chain(calls: Steps) -> str:
        return "".join(f".{call}" for call in calls)

    plan = plan.holding(violation.dependence.source.name)
    if before := _Repair(step).search(plan, violation, _MOST_ROUNDS):
        return f"{chain(before)} first"
    if option := freeing_option(plan.scop.mode, violation):
        return f"{option}, which lets this reduction be reordered"
    for substitute in _substitutes(plan, step):
        if (before := _Repair(substitute).attempt(plan, (), _MOST_ROUNDS)) is not None:
            return f"{chain((*before, substitute))} in its place"
    return None


class _Repair:
    """Depth first: remove the violation at hand, try the step again, and go on with the next violation."""

    def __init__(self, step: Step) -> None:
        self.step, self.trials = step, 0

    def search(self, plan: Plan, violation: Violation, rounds: int) -> Steps | None:
        if rounds == 0:
            return None
        for fix in _fixes(plan, violation):
            if (found := self.attempt(plan, fix, rounds - 1)) is not None:
                return found
            if self.trials >= _MOST_TRIALS:
                break
        return None

    def attempt(self, plan: Plan, fix: Steps, rounds: int) -> Steps | None:
        self.trials += 1
        fixed = plan.attempt(*fix)
        try:
            outcome = fixed and fixed.outcome(self.step)
        except ScheduleError:
            return None
        if fixed is None or not isinstance(outcome, Violation):
            return fix if fixed else None
        rest = self.search(fixed, outcome, rounds)
        return None if rest is None else _merged(fix + rest)


def _fixes(plan: Plan, violation: Violation) -> Iterator[Steps]:
    """Steps after which these pairs run forwards in one more of the present loops, or no longer share a cell."""
    dependence, tree = violation.dependence, plan.tree
    if not {dependence.source.name, dependence.sink.name} <= tree.positions.keys():
        return
    source, sink = tree.leaf(dependence.source.name), tree.leaf(dependence.sink.name)
    shared = source.shared_depth(sink)
    names = [tree.shortest_name(tree.nest(sink.statement, depth)) for depth in range(len(sink.levels))]
    gaps = [dependence.distance(a.value, b.value) for a, b in zip(source.levels, sink.levels)][: shared + 1]
    for depth, gap in enumerate(gaps):
        least = sets.least(violation.pairs, gap)
        if least >= 0:
            continue
        for factor, outer in product(range(1, _STEEPEST_SKEW + 1), range(depth if depth < shared else 0)):
            if sets.least(violation.pairs, gap + factor * gaps[outer]) >= 0:
                yield (steps.Skew(names[depth], names[outer], factor),)
                break
        if source is not sink and least >= -_LONGEST_SHIFT:
            later = tree.nest(sink.statement, depth).leaves if depth == shared else (sink,)
            yield tuple(steps.Shift(f"{leaf.statement}.{leaf.levels[depth].name}", -int(least)) for leaf in later)
    if dependence.buffer and dependence.kind != "flow":
        for kind, depth in product((steps.Privatize, steps.Expand), reversed(range(shared))):
            yield (kind(label_of(dependence.buffer), names[depth]),)
    if source is not sink and shared:
        yield (steps.Distribute(names[shared - 1]),)


def _merged(sequence: Steps) -> Steps:
    """Two skews or shifts of one loop in a row, as one."""
    match sequence:
        case (steps.Skew() as a, steps.Skew() as b, *rest) if (a.loop, a.by) == (b.loop, b.by):
            return (replace(a, factor=a.factor + b.factor), *rest)
        case (steps.Shift() as a, steps.Shift() as b, *rest) if a.loop == b.loop:
            return (replace(a, amount=a.amount + b.amount), *rest)
    return sequence


def _substitutes(plan: Plan, step: Step) -> Iterator[Step]:
    """Other ways to what the step was after: threads in a loop that carries a dependence, or tiles across sweeps."""
    tree = plan.tree
    if isinstance(step, steps.Parallel) and len(nests := tree.resolve(step.loop)) == 1:
        leaf, depth = max(nests[0].leaves, key=lambda each: len(each.levels)), nests[0].depth
        names = [tree.shortest_name(tree.nest(leaf.statement, d)) for d in range(len(leaf.levels))]
        yield from (steps.Wavefront(*names[d : d + 2]) for d in (depth, depth - 1) if 0 <= d < len(names) - 1)
    if isinstance(step, steps.Tile) and len(step.sizes) == 2:
        (time, _), (space, size) = sorted(step.sizes, key=lambda pair: tree.resolve(pair[0])[0].depth)
        yield steps.Diamond(time, space, size)


def freeing_option(mode: FloatMode, violation: Violation) -> str | None:
    """The option under which the dependence would lie within a reduction."""
    dependence = violation.dependence
    operations = {
        _only_accumulation(statement, dependence.buffer) for statement in (dependence.source, dependence.sink)
    }
    if len(operations) > 1 or None in operations or mode.is_fast:
        return None
    return "strict=False" if mode.is_strict and operations != {"mul"} else "fastmath=True"


def _only_accumulation(statement: Statement, buffer: Buffer | None) -> str | None:
    """The operation with which a statement accumulates into an array that it uses in no other way."""
    store = statement.body
    if not isinstance(store, Store) or store.buffer != buffer or store.buffer.overlap:
        return None
    if any(access.indices != store.indices for access in statement.accesses if access.buffer == buffer):
        return None
    return accumulation_of(store)
