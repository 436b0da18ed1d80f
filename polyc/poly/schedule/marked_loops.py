"""Loops that arrive marked. Whoever wrote them out for the machine asks for exactly these threads, lanes and copies."""

from __future__ import annotations

from collections.abc import Iterator

from polyc.ir import Body, For
from polyc.ir.traversal import find
from polyc.poly.model.control import has_marks
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan, Step
from polyc.poly.steps import Parallel, Unroll, Vectorize


def requested_plan(body: Body, scop: Scop) -> Plan | None:
    """The source order with each mark that is legal, as an ordinary step; or None if no loop is marked.

    Marks inside an opaque statement are left for its children.
    """
    marked = [loop for loop in find(body, For) if has_marks(loop)]
    if not marked:
        return None
    plan = Plan.source_order(scop)
    for loop in marked:
        nests = [nest for nest in plan.tree.nests if nest.name == loop.label]
        if len(nests) == 1:
            for step in _steps(loop, plan.tree.shortest_name(nests[0])):
                plan = plan.attempt(step) or plan
    return plan


def _steps(loop: For, name: str) -> Iterator[Step]:
    if loop.parallel:
        yield Parallel(name)
    if loop.lanes > 1:
        yield Vectorize(name)
    if loop.unroll > 1:
        yield Unroll(name, loop.unroll)
