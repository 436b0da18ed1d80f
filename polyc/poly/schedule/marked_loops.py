"""Loops that arrive marked. Whoever wrote them out for the machine asks for exactly these threads, lanes and copies."""

from __future__ import annotations

from collections.abc import Iterator

from polyc.ir import Body, For
from polyc.ir.traversal import find
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan, Step
from polyc.poly.steps import Parallel, Unroll, Vectorize


def requested_plan(body: Body, scop: Scop) -> Plan | None:
    """The source order with each mark that is legal, as an ordinary step; or None if no loop is marked."""
    steps = [step for loop in find(body, For) for step in _steps(loop)]
    plan = Plan.source_order(scop) if steps else None
    for step in steps:
        plan = plan and (plan.attempt(step) or plan)
    return plan


def _steps(loop: For) -> Iterator[Step]:
    if loop.parallel:
        yield Parallel(loop.label)
    if loop.lanes > 1:
        yield Vectorize(loop.label)
    if loop.unroll > 1:
        yield Unroll(loop.label, loop.unroll)
