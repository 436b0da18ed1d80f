"""The model as users see it: ISL sets and maps over named tuples, in the names of the source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import islpy as isl

from polyc.ir.printer import to_text
from polyc.poly import sets
from polyc.poly.analysis.dataflow import nearest, union_of
from polyc.poly.analysis.dependences import footprint
from polyc.poly.extraction.children import children_of
from polyc.poly.model.reductions import with_reductions
from polyc.poly.model.relations import domain_of, labelled, map_from
from polyc.poly.model.scop import Scop, Statement, label_of
from polyc.source import Location

#: Whether the source and the sink of each kind of dependence write.
_KINDS = {"flow": (True, False), "anti": (False, True), "output": (True, True)}


@dataclass(frozen=True)
class StatementView:
    """`domain` is { S[counters] }, and `reads` and `writes` are { S[counters] -> array[subscripts] }.

    A temporary has a leading subscript for each loop that it is private to. An opaque statement, such as a `while`,
    has every access that it may make. `inner` lists the statements of its children: `S1.0`, `S1.1`, ... for `S1`.
    """

    name: str
    line: int
    text: str
    loops: tuple[str, ...]
    is_opaque: bool
    domain: isl.Set = field(repr=False)
    reads: isl.UnionMap = field(repr=False)
    writes: isl.UnionMap = field(repr=False)
    location: Location = field(repr=False)
    inner: tuple[StatementView, ...] = field(repr=False)


@dataclass(frozen=True)
class DependenceView:
    """`relation` is { source[counters] -> sink[counters] }, with no write of the cell between the two.

    `is_reduction` says that both only accumulate into the cell. Unless the program is strict, they may then swap.
    """

    kind: str
    array: str
    source: str
    sink: str
    relation: isl.Map
    is_reduction: bool

    def __str__(self) -> str:
        return f"{self.kind} on {self.array}{' (reduction)' * self.is_reduction}: {self.relation}"


def statement_views(scop: Scop) -> tuple[StatementView, ...]:
    return tuple(
        StatementView(
            statement.name,
            statement.location.line,
            statement.location.text.strip() or to_text(statement.body).splitlines()[0],
            statement.labels,
            statement.is_opaque,
            domain_of(statement),
            _accessed(statement, writes=False),
            _accessed(statement, writes=True),
            statement.location,
            tuple(view for child in children_of(scop, statement) for view in statement_views(child.scop)),
        )
        for statement in scop.statements.values()
    )


def dependence_views(scop: Scop) -> tuple[DependenceView, ...]:
    """The value-based dependences, ordered by source and sink."""
    # An accumulation is shown as a reduction even where it has to keep its order.
    statements = [replace(s, body=with_reductions(s.body, lambda *_: True)) for s in scop.statements.values()]
    written = dict.fromkeys(access.memory for s in statements for access in s.accesses if access.writes)
    found = [view for memory in written for view in _dependences_on(memory, statements, scop.context)]
    position = {name: k for k, name in enumerate(scop.statements)}
    return tuple(sorted(found, key=lambda view: (position[view.source], position[view.sink])))


def context_of(scop: Scop) -> isl.Set:
    return scop.context.params()


def _accessed(statement: Statement, writes: bool) -> isl.UnionMap:
    accesses = (access for access in statement.accesses if access.writes == writes)
    maps = (map_from(statement, footprint(statement, (a,)), a.subscripts, label_of(a.buffer)) for a in accesses)
    return union_of(maps).coalesce()


def _dependences_on(memory: str, statements: Sequence[Statement], context: isl.Set) -> Iterator[DependenceView]:
    users = {statement.name: statement for statement in statements if memory in statement.touched}
    accesses = [access for user in users.values() for access in user.accesses if access.memory == memory]
    for kind, directions in _KINDS.items():
        operations = [dict.fromkeys(a.reduction for a in accesses if a.writes == writes) for writes in directions]
        pairs: dict[tuple[str, str, bool], isl.Set] = {}
        for first, second in product(*operations):
            sources, sinks = (
                [a for a in accesses if (a.writes, a.reduction) == role] for role in zip(directions, (first, second))
            )
            flow = nearest(list(users.values()), memory, context, sources.__contains__, sinks.__contains__)
            for names, found in flow.pairs.items():
                key = (*names, first is not None and first == second)
                pairs[key] = pairs.get(key, sets.EMPTY).union(found)
        for (source, sink, is_reduction), found in pairs.items():
            array = next(label_of(a.buffer) for a in users[source].accesses if a.memory == memory)
            relation = map_from(users[source], found.coalesce(), tuple(users[sink].primed.values()), sink)
            relation = labelled(relation, isl.dim_type.out, users[sink].labels).gist_params(context.params())
            yield DependenceView(kind, array, source, sink, relation, is_reduction)
