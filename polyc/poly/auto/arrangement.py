"""Schedule a sequence of sibling nests: bring it to a normal form, finish that, and let the beam look for better.

The normal form starts from the finest distribution, so it does not depend on how the source grouped its loops.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyc.poly.auto.beam import promising
from polyc.poly.auto.rules.distribution import taken_apart
from polyc.poly.auto.rules.fusion import fuse_siblings, same_shape
from polyc.poly.auto.rules.locality import reordered_if_perfect
from polyc.poly.auto.search import Candidate, Search, SearchScope, holds_strips, open_nests
from polyc.poly.auto.table import MOST_STATEMENTS, finished_candidates
from polyc.poly.plan import Plan
from polyc.poly.tree import Nest, group, leaves_of, nests_at

#: The beam's result must beat the default by this factor: the more plans are priced, the likelier a lucky error.
_MARGIN = 0.94

#: The most statements that the beam works on at once, unless one nest has more.
_LONGEST_CHAIN = 64


def arrange(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    """Schedule the loops at `scope.depth`, for statements that share all loops outside them."""
    normal = _normal_form(search, plan, scope)
    for chain in list(_chains(normal, scope)):
        start = normal.focus(chain)
        default = _finished(search, start, scope)
        candidates: list[Candidate] = [("the default grouping", default)]
        for state in promising(search, start, default, scope):
            finished = state.plan if state.is_finished else _finished(search, state.plan, scope)
            candidates.append(("; ".join(state.moves), finished))
        normal = normal.merge(chain, search.best(start, scope, candidates, _MARGIN, "the loops of "))
    return normal


def _normal_form(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    """Take the nests apart, put each piece in its best order, and fuse the pieces that plainly go together."""
    apart = plan
    for nest in nests_at(plan.tree.leaves, scope.depth):
        if search.is_late():
            break
        search.charge(plan.focus(nest.statements))
        if len(nest.leaves) > MOST_STATEMENTS:
            apart = reordered_if_perfect(apart, nest, scope)
        elif not holds_strips(nest):
            apart = taken_apart(search, apart, nest, scope)
    together = fuse_siblings(search, apart, scope)
    return plan if same_shape(together.tree, plan.tree) else together


def _chains(plan: Plan, scope: SearchScope) -> Iterator[list[str]]:
    """The statements in runs of siblings, cut wherever no array is used on both sides."""
    nodes, statements = group(plan.tree.leaves, scope.depth), plan.scop.statements
    arrays = [{memory for leaf in leaves_of(node) for memory in statements[leaf.statement].touched} for node in nodes]
    last_use = {memory: position for position, touched in enumerate(arrays) for memory in touched}
    chain: list[str] = []
    end = 0
    for position, node in enumerate(nodes):
        if chain or isinstance(node, Nest):
            chain += (leaf.statement for leaf in leaves_of(node))
            end = max(end, position, *(last_use[memory] for memory in arrays[position]))
            if position == end or len(chain) >= _LONGEST_CHAIN:
                yield chain
                chain = []


def _finished(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    for nest in open_nests(plan, scope):
        plan = plan.merge(nest.statements, search.remembered(_by_best_recipe, plan.focus(nest.statements), scope))
    return plan


def _by_best_recipe(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    return search.best(plan, scope, finished_candidates(search, plan, scope))
