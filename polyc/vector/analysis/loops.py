"""Questions about one loop's range, and other ways to write it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from polyc.ir import INDEX, Const, Expr, For
from polyc.ir.analysis.bounds import Scope
from polyc.ir.traversal import free_vars, is_pure, substitute
from polyc.vector.analysis.indices import ceil_div, less


def runs(loop: For) -> Expr:
    """The condition that the loop has an iteration."""
    return less(loop.start, loop.stop) if loop.step > 0 else less(loop.stop, loop.start)


def has_pure_bounds(loop: For) -> bool:
    return is_pure(loop.start) and is_pure(loop.stop)


def ascending(loop: For) -> For:
    """The same loop with a positive step: its counter is negated if need be."""
    if loop.step > 0:
        return loop
    body = substitute(loop.body, {loop.var: -loop.var})
    return replace(loop, start=-loop.start, stop=-loop.stop, step=-loop.step, body=body, aligned=False)


def in_unit_steps(loop: For) -> For:
    """The same loop with step 1. Its bounds must be pure."""
    loop = ascending(loop)
    if loop.step == 1:
        return loop
    body = substitute(loop.body, {loop.var: loop.start + loop.var * loop.step})
    trips = ceil_div(loop.stop - loop.start, loop.step)
    return replace(loop, start=Const(0, INDEX), stop=trips, step=1, body=body, aligned=False)


def plain(loop: For) -> For:
    """The same loop, to be run one iteration at a time."""
    return replace(loop, lanes=1, unroll=1, aligned=False)


def typical_trips(loop: For, estimates: Mapping[str, int]) -> int:
    """The most iterations at the sizes that are expected, or 1 if there is no telling."""
    sizes = {var: Const(estimates[var.name]) for var in free_vars((loop.start, loop.stop)) if var.name in estimates}
    trips = Scope().most_trips(replace(loop, start=substitute(loop.start, sizes), stop=substitute(loop.stop, sizes)))
    return int(trips.value) if isinstance(trips, Const) else 1
