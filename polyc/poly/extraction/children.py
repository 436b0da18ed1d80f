"""The loops inside an opaque statement, as programs of their own.

Each run of code in it that has loops, and that is entered and left whole, is a child. To a child, the counters of the
loops around it and the values read from memory are sizes like any other.

    for p in range(m):
        while error[p] > 1e-6:          S0, opaque
            for i in range(n):
                x[p, i] *= 0.5          S0.0, in the first child
            if x[p, 0] < 0:
                break
            for i in range(n):
                error[p] += x[p, i]     S0.1, in the second child
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import islpy as isl

from polyc.ir import Body, For, Stmt
from polyc.poly.extraction.statements import scop_of_run
from polyc.poly.model.control import statements_in, straight_runs
from polyc.poly.model.scop import Scop, Statement


@dataclass(frozen=True, eq=False)
class Child:
    """A `run` of code in the opaque statement named `parent`, and the control flow `around` it there."""

    parent: str
    run: Body
    around: tuple[Stmt, ...]
    scop: Scop
    #: What later layers have derived from this child, by their own keys.
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)


def children_of(scop: Scop, statement: Statement) -> tuple[Child, ...]:
    """In source order. They are modelled once for each statement, so they can be told apart by identity."""
    if not statement.is_opaque:
        return ()
    if "children" not in statement.memo:
        statement.memo["children"] = _modelled(scop, statement)
    return statement.memo["children"]


def map_runs(statement: Stmt, change: Callable[[Body, tuple[Stmt, ...]], Body], around: tuple[Stmt, ...] = ()) -> Stmt:
    """The statement with the run of each child replaced, in source order, by `change(run, around)`."""
    around = (*around, statement)

    def changed(body: Body) -> Body:
        result: list[Stmt] = []
        for run, jump in straight_runs(body):
            has_loops = any(isinstance(inner, For) for part in run for inner in statements_in(part))
            result += change(run, around) if has_loops else run
            if jump:
                result.append(map_runs(jump, change, around))
        return tuple(result)

    bodies = [name for name in ("body", "then", "otherwise") if hasattr(statement, name)]
    return replace(statement, **{name: changed(getattr(statement, name)) for name in bodies})  # type: ignore[type-var]


def _modelled(scop: Scop, statement: Statement) -> tuple[Child, ...]:
    children: list[Child] = []
    names = (f"{statement.name}.{number}" for number in count())

    def model(run: Body, around: tuple[Stmt, ...]) -> Body:
        # Any superset of the domain is a sound context, and a convex one keeps the child's sets simple.
        known = isl.Set.from_basic_set(statement.domain.remove_divs().simple_hull()) & scop.context
        children.append(Child(statement.name, run, around, scop_of_run(run, scop, known, scop.estimates, names)))
        return run

    map_runs(statement.body, model)
    return tuple(children)
