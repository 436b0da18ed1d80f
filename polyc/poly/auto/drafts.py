"""The default completion: a quick schedule that weighs nothing, by which the beam prices an unfinished plan."""

from __future__ import annotations

from dataclasses import replace

from polyc.poly.auto.recipes import blocking, loops
from polyc.poly.auto.rules.fusion import is_free
from polyc.poly.auto.search import Search, SearchScope, open_nests
from polyc.poly.cost.geometry import geometry
from polyc.poly.plan import Plan


def drafted(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    """Register tiles for products, threads for the outermost free loops, and lanes for the innermost ones."""
    return _siblings(replace(search, arrange=_siblings), plan, scope)


def _siblings(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    for nest in open_nests(plan, scope):
        plan = plan.merge(nest.statements, search.remembered(_nest, plan.focus(nest.statements), scope))
    return plan


def _nest(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    if search.is_negligible(plan):
        return loops.quickly(plan, scope)
    if tiled := next((candidate for _, candidate in blocking.candidates(search, plan, scope) if candidate), None):
        return tiled
    nest = plan.tree.nest(plan.tree.leaves[0].statement, scope.depth)
    is_long = max(geometry(plan.scop, leaf).trip(scope.depth) for leaf in nest.leaves) >= search.machine.cores
    threads = is_long and search.could_use_threads(plan, scope) and is_free(plan.scop, nest)
    if nest.is_innermost:
        serial = loops.vectorized(search, plan, scope) or plan
    else:
        serial = search.inner(plan, scope.inside(threads=scope.threads and not threads))
    return (threads and loops.threaded(search, serial, scope)) or serial
