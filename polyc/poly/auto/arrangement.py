"""Schedule a sequence of sibling nests: take it apart, put each piece in its best order, and fuse what goes together.

Starting from the finest distribution makes the result independent of how the source happened to group its loops.
"""

from __future__ import annotations

from polyc.poly.auto.rules import pipelines
from polyc.poly.auto.rules.distribution import taken_apart
from polyc.poly.auto.rules.fusion import fuse_siblings, same_shape
from polyc.poly.auto.rules.locality import reordered_if_perfect
from polyc.poly.auto.search import Search, SearchScope
from polyc.poly.auto.table import MOST_STATEMENTS, finished_candidates
from polyc.poly.plan import Plan
from polyc.poly.tree import Nest, nests_at


def arrange(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    """Schedule the loops at `scope.depth`, for statements that share all loops outside them."""
    apart = plan
    for nest in nests_at(plan.tree.leaves, scope.depth):
        if search.is_late():
            break
        search.charge(plan.focus(nest.statements))
        if len(nest.leaves) <= MOST_STATEMENTS:
            apart = taken_apart(search, apart, nest, scope)
        else:
            apart = reordered_if_perfect(apart, nest, scope)
    together = fuse_siblings(search, apart, scope)
    plan = plan if same_shape(together.tree, plan.tree) else together
    remaining = nests_at(plan.tree.leaves, scope.depth)
    for pipeline in list(pipelines.found(search, plan, scope)):
        part = plan.focus(pipeline.statements)
        staged = _one_by_one(search, part, nests_at(part.tree.leaves, scope.depth), scope)
        options = [
            ("stage by stage", staged),
            ("all stages in each tile", pipelines.tiled(search, part, pipeline, scope)),
        ]
        plan = plan.merge(pipeline.statements, search.best(part, scope, options))
        remaining = [nest for nest in remaining if nest.statements[0] not in pipeline.statements]
    return _one_by_one(search, plan, remaining, scope)


def _one_by_one(search: Search, plan: Plan, nests: list[Nest], scope: SearchScope) -> Plan:
    for nest in nests:
        part = plan.focus(nest.statements)
        plan = plan.merge(nest.statements, search.best(part, scope, finished_candidates(search, part, scope)))
    return plan
