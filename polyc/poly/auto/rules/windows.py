"""A loop over a window that slides with an outer loop becomes a loop over offsets.

    for x in range(n):                                   for x in range(n):
        for v in range(max(x - 2, 0), x + 3):      ->        for d in range(max(-2, -x), 3):
            y[x] += a[v]                                         y[x] += a[x + d]

With x in lanes, all lanes then make the same few steps, and each step loads one vector.
"""

from __future__ import annotations

from polyc.ir import Expr, Op
from polyc.ir.algebra import Linear, linear
from polyc.ir.analysis.bounds import split_extremum
from polyc.ir.traversal import free_vars
from polyc.poly.auto.rules.rows import iterator_of
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan
from polyc.poly.steps import Skew
from polyc.poly.tree import Leaf, nests_in


def rebase_windows(plan: Plan, depth: int) -> Plan:
    """Rebase each window that slides with the plan's one loop at this depth."""
    outer = plan.tree.nest(plan.tree.leaves[0].statement, depth)
    for inner in nests_in(outer.children):
        if speed := _speed(plan.scop, inner.leaves[0], depth, inner.depth):
            plan = plan.attempt(Skew(inner.reference, outer.reference, -speed)) or plan
    return plan


def sliding(scop: Scop, leaf: Leaf, depth: int) -> dict[Expr, Expr]:
    """v + s x for the counter v of each window. In subscripts, that shows how they move with the loop at this depth."""
    speeds = ((leaf.levels[d].value, _speed(scop, leaf, depth, d)) for d in range(depth + 1, len(leaf.levels)))
    return {counter: counter + speed * leaf.levels[depth].value for counter, speed in speeds if speed}


def _speed(scop: Scop, leaf: Leaf, outer: int, inner: int) -> int | None:
    """The s for which the inner counter v is bounded on both sides by s x, plus terms free of the outer counter x."""
    x, v = leaf.levels[outer].value, leaf.levels[inner].value
    if x != iterator_of(scop, leaf, outer) or v != iterator_of(scop, leaf, inner):
        return None
    speeds: dict[int, set[int]] = {1: set(), -1: set()}
    for condition in scop.statements[leaf.statement].conditions:
        if isinstance(condition, Op) and condition.name in ("lt", "le") and v in free_vars(condition):
            for form in _cases(linear(condition.args[0] - condition.args[1])):
                if (sign := form.terms.get(v, 0)) in speeds and x in form.terms:
                    speeds[sign].add(-sign * form.terms[x])
    return min(speeds[1] & speeds[-1], default=None)


def _cases(form: Linear) -> list[Linear]:
    """The sums that this one may equal, whichever operands its minima and maxima take."""
    split = split_extremum(form, form.terms)
    return [each for case in split[1] for each in _cases(case)] if split else [form]
