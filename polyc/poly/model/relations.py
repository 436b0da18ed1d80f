"""A statement's sets as ISL sets and maps over named tuples, in the names of the source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import islpy as isl

from polyc.ir import Expr, Var, build
from polyc.poly import sets
from polyc.poly.model.scop import Statement

_Relation = TypeVar("_Relation", isl.Set, isl.Map)


def domain_of(statement: Statement, name: str | None = None) -> isl.Set:
    domain = sets.as_set(statement.domain, statement.iterators, name or statement.name)
    return labelled(domain, isl.dim_type.set, statement.labels)


def map_from(statement: Statement, points: isl.Set, target: Sequence[Var], target_name: str | None = None) -> isl.Map:
    """{ S[counters] -> target_name[target] : points }, with the counters under their source names."""
    relation = sets.as_map(points, statement.iterators, target, statement.name, target_name)
    relation = labelled(relation, isl.dim_type.in_, statement.labels)
    return labelled(relation, isl.dim_type.out, [f"o{axis}" for axis in range(len(target))])


def labelled(obj: _Relation, side: isl.dim_type, labels: Sequence[str]) -> _Relation:
    for position, label in enumerate(labels):
        obj = obj.set_dim_name(side, position, label)
    return obj


def time_map(statement: Statement, values: Sequence[Expr | int]) -> isl.Map:
    """{ S[counters] -> [values] }, on the statement's domain."""
    times = [Var(f"#t{k}") for k in range(len(values))]
    relation = map_from(statement, statement.domain & sets.where(*map(build.eq, times, values)), times)
    return relation.set_tuple_name(isl.dim_type.in_, statement.origin)
