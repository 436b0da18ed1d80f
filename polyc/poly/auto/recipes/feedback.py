"""A short sum over a recurrence's latest results takes the newest of them last, in scalar code.

For example:

    for i in range(n):                         for i in range(n):
        for k in range(1, 9):             ->       for k in range(8, 0, -1):
            y[i] -= a[k] * y[i - k]                    y[i] -= a[k] * y[i - k]

Each result then waits for one addition instead of eight. A vector would wait longer still, since it cannot be loaded
from several scalar stores until all have reached the cache.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyc.poly.analysis.dependences import between, is_zero
from polyc.poly.analysis.legality import carried_reductions
from polyc.poly.auto.rules.rows import iterator_of
from polyc.poly.cost.core import SHORT_LOOP
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import slopes
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.plan import Plan
from polyc.poly.steps import Reverse
from polyc.poly.tree import Nest


def newest_term_last(plan: Plan, nest: Nest) -> Plan | None:
    """The plan for an innermost loop that is such a sum. None for any other, or if its order may not change."""
    scop, leaf = plan.scop, nest.leaves[0]
    if len(nest.leaves) > 1 or nest.depth == 0 or geometry(scop, leaf).trip(nest.depth) > SHORT_LOOP:
        return None
    statement = scop.statements[leaf.statement]
    loops = tuple(iterator_of(scop, leaf, depth) for depth in (nest.depth - 1, nest.depth))
    if loops != statement.iterators[-2:] or not carried_reductions(scop, nest):
        return None
    is_newest_first = set(_goes_back(scop, statement))
    if len(is_newest_first) != 1:
        return None
    return plan.attempt(Reverse(nest.reference)) if is_newest_first.pop() else plan


def _goes_back(scop: Scop, reader: Statement) -> Iterator[bool]:
    """For each subscript that reads a result of the outer loop's last iteration: does the sum walk to older ones?"""
    (outer, inner), depth = reader.iterators[-2:], len(reader.source.levels) - 2
    for writer in scop.statements.values():
        if depth < 0 or writer.source.shared_depth(reader.source) <= depth:
            continue
        for dependence in between(scop, writer, reader):
            if dependence.kind != "flow" or dependence.reduction:
                continue
            gap = dependence.distance(writer.source.levels[depth].value, reader.source.levels[depth].value)
            if dependence.where((*dependence.together(writer.source, reader.source, depth), is_zero(gap - 1))) is None:
                continue
            forwards = slopes(reader.source.levels[depth].value, local=False).get(outer, 0)
            for index in (index for access in dependence.second if access.is_affine for index in access.indices):
                slope = slopes(index, local=True)
                if drift := forwards * slope.get(outer, 0) * slope.get(inner, 0):
                    yield drift < 0
