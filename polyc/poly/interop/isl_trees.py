"""Schedules as ISL's trees and maps, and back."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import islpy as isl

from polyc.poly.analysis.dataflow import union_of
from polyc.poly.model.relations import domain_of, time_map
from polyc.poly.model.scop import Scop
from polyc.poly.tree import Leaf, Nest, Tree


def to_isl(scop: Scop, tree: Tree) -> isl.Schedule:
    """A band for each loop, coincident if the loop is parallel. The parts of a split statement go by its name."""

    def sequence(nodes: Sequence[Nest | Leaf]) -> isl.Schedule:
        return reduce(isl.Schedule.sequence, map(subtree, nodes))

    def subtree(node: Nest | Leaf) -> isl.Schedule:
        if isinstance(node, Leaf):
            statement = scop.statements[node.statement]
            return isl.Schedule.from_domain(isl.UnionSet.from_set(domain_of(statement, statement.origin)))
        values = union_of(
            time_map(scop.statements[leaf.statement], [leaf.levels[node.depth].value]) for leaf in node.leaves
        )
        inside = sequence(node.children)
        if values.is_empty():
            return inside
        band = inside.insert_partial_schedule(isl.MultiUnionPwAff.from_union_map(values)).get_root().child(0)
        return band.band_member_set_coincident(0, int(node.loop.parallel)).get_schedule()

    return sequence(tree.roots) if tree.leaves else isl.Schedule.from_domain(isl.UnionSet("{}"))
