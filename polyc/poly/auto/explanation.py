"""A schedule in words: what was done, why, and what held the rest back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from os.path import basename

from polyc.errors import ScheduleError
from polyc.hardware import Machine
from polyc.ir import Allocate, Block, Check, External, For, If, Let, While
from polyc.ir.procedures import Procedure
from polyc.ir.traversal import find
from polyc.poly.analysis.legality import Violation, carried_reductions, pinning_loop
from polyc.poly.analysis.refusal import example
from polyc.poly.auto import Decision, schedule_children
from polyc.poly.cost import estimate
from polyc.poly.extraction.children import children_of
from polyc.poly.model.control import is_affine
from polyc.poly.model.scop import Promise, Statement, label_of
from polyc.poly.plan import Plan
from polyc.poly.steps import Parallel
from polyc.poly.tree import Leaf, Nest, nests_in

_OPAQUE = {
    Procedure: "a function calls itself",
    While: "a while loop runs an unknown number of times",
    For: "the bounds of a loop are not affine",
    If: "a condition is not affine",
    Block: "break, continue or return leaves a loop early",
    Let: "a bound or a subscript is read from memory",
    Allocate: "the size of a temporary is not affine",
    Check: "a check cannot be made before the loops",
}


def explain(plan: Plan, machine: Machine, decisions: Sequence[Decision], notes: Iterable[str] = ()) -> str:
    """`notes` are sentences on where the schedule came from."""
    given, decided = plan.steps, schedule_children(plan, machine)
    plan, decisions = decided.plan, (*decisions, *decided.decisions)
    scop, cost = plan.scop, estimate(plan, machine)
    statements = [statement for member in plan.family() for statement in member.scop.statements.values()]
    file = f" ({basename(scop.location.file)})" if scop.location.file else ""
    summary = (
        f"{scop.name}{file}: about {_duration(cost.seconds)} on {machine.cores} core{'s' * (machine.cores > 1)}, "
        f"bound by {cost.bound}; {cost.flops:.3g} operations, {cost.intensity:.3g} for each byte from memory"
    )
    sections = {
        "Steps": [f".{step}" for step in given] or ["none: this is the source order"],
        "Steps chosen automatically, inside opaque statements": [f".{step}" for step in plan.steps[len(given) :]],
        "Choices, with the estimate of each candidate": [line for each in decisions for line in _choice(each)],
        "Loops": list(_loops(plan, plan.tree.roots)),
        "Promises": [_promise(each) for member in plan.family() for each in member.scop.promises],
        "Not modelled exactly": list(dict.fromkeys(line for s in statements for line in _limits(s))),
    }
    blocks = ("\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines)
    return "\n\n".join(["\n".join([summary, *notes]), *blocks])


def _promise(promise: Promise) -> str:
    subject, arrays = f"line {promise.location.line}: prange", ", ".join(sorted(map(label_of, promise.arrays)))
    if promise.doubt:
        return f"{subject} keeps Python's order: {promise.doubt}"
    return f"{subject} is taken at its word for {arrays}" if arrays else f"{subject} is proved independent"


def _choice(decision: Decision) -> Iterator[str]:
    yield f"for {decision.subject}"
    for position, (label, cost) in enumerate(decision.options):
        yield f"  {'lost ' if position else 'chose'} {_duration(cost):>9}  {label}"


def _loops(plan: Plan, nodes: Sequence[Nest | Leaf]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Nest):
            yield from _loop(plan, node)
            yield from _loops(plan, node.children)
        elif children_of(plan.scop, plan.scop.statements[node.statement]):
            yield from ("  " * len(node.levels) + line for line in _inside(plan, node))


def _inside(plan: Plan, leaf: Leaf) -> Iterator[str]:
    if nest := pinning_loop(plan.scop, plan.tree, leaf):
        yield f"inside {leaf.statement}: as written, because of how {plan.tree.shortest_name(nest)} runs"
    lines = [line for child in plan.child_plans(leaf).values() for line in _loops(child, child.tree.roots)]
    if lines:
        yield f"inside {leaf.statement}:"
        yield from (f"  {line}" for line in lines)


def _loop(plan: Plan, nest: Nest) -> Iterator[str]:
    loop, indent, copies = nest.loop, "  " * nest.depth, nest.loop.unroll * nest.loop.repeat
    sums = ", ".join(map(label_of, carried_reductions(plan.scop, nest)))
    marks = ["in vector lanes"] * loop.vector + [f"unrolled by {copies}"] * (copies > 1)
    marks += [f"packs {packing.array}" for packing in loop.packings] + ["collapsed with the next"] * loop.collapsed
    title = f"{indent}{plan.tree.shortest_name(nest)}: "
    if _is_threaded(nest):
        yield title + ", ".join([f"parallel, with partial results of {sums}" if sums else "parallel", *marks])
    elif obstacle := _obstacle(plan, nest):
        dependence, (first, second, _) = obstacle.dependence, example(obstacle)
        on = f" on {label_of(dependence.buffer)}" if dependence.buffer else ""
        yield title + ", ".join(
            [*marks, f"serial because of a{'n' * (dependence.kind[0] in 'ao')} {dependence.kind} dependence{on}"]
        )
        yield f"{indent}    {first}, and {second}"
    else:
        threaded = any(level.loop.parallel for level in nest.leaves[0].levels[: nest.depth])
        threaded |= any(inner.loop.parallel for inner in nests_in(nest.children))
        freedom = f"carries only a reduction into {sums}" if sums else "carries no dependence"
        yield title + ", ".join([*marks, freedom]) + ("; the threads share another loop" if threaded else "")


def _is_threaded(nest: Nest) -> bool:
    loops = [level.loop for level in nest.leaves[0].levels[: nest.depth + 1]]
    return any(loop.parallel and all(each.collapsed for each in loops[k:-1]) for k, loop in enumerate(loops))


def _obstacle(plan: Plan, nest: Nest) -> Violation | None:
    try:
        outcome = plan.focus(nest.statements).outcome(Parallel(nest.reference))
    except ScheduleError:  # a copy that threads could not share
        return None
    return outcome if isinstance(outcome, Violation) else None


def _limits(statement: Statement) -> Iterator[str]:
    place = f"line {statement.location.line}" if statement.location.line else statement.name
    externals = find(statement.body, External)
    for external in externals:
        effects = "".join(f", in order with all else that changes {effect}" for effect in external.routine.effects)
        yield f"line {external.location.line}: {external.routine.name} runs as an external routine{effects}"
    if isinstance(statement.body, External):
        return
    if any(external.routine.is_visible for external in externals):
        yield f"{place}: nothing moves across output, so {statement.name} moves only as a whole"
        return
    if statement.is_opaque:
        kind = For if isinstance(statement.body, For) else type(statement.body)
        yield f"{place}: {_OPAQUE.get(kind, 'it is opaque')}, so {statement.name} moves only as a whole"
        return
    for access in statement.accesses:
        array = label_of(access.buffer)
        if access.buffer.overlap:
            yield f"{array} may overlap another argument, so all their accesses keep their order"
        elif not all(is_affine(position, statement.iterators) for position in access.indices):
            yield f"{place}: a subscript of {array} is not affine, so it may be any element"


def _duration(seconds: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= pair[1]), ("ns", 1e-9))
    return f"{seconds / scale:.3g} {unit}"
