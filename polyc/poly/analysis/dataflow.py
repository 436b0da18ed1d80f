"""Value-based dependences: for each access, the nearest earlier one of the same cell."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import islpy as isl

from polyc.ir import Expr, Var, build
from polyc.poly import sets
from polyc.poly.analysis.dependences import footprint
from polyc.poly.model.scop import Access, Statement


@dataclass(frozen=True)
class Flow:
    """`pairs` maps (source, sink) names to { source iterators, primed sink iterators }."""

    pairs: dict[tuple[str, str], isl.Set]
    #: Whether some sink may have no source among the statements.
    has_inputs: bool


def value_flow(statements: Sequence[Statement], memory: str, context: isl.Set) -> Flow:
    """From each write to the reads that may see its value."""
    return nearest(statements, memory, context, lambda access: access.writes, lambda access: not access.writes)


def nearest(
    statements: Sequence[Statement],
    memory: str,
    context: isl.Set,
    is_source: Callable[[Access], bool],
    is_sink: Callable[[Access], bool],
) -> Flow:
    """Pairs of a source and a later sink on one cell, with no sure write of that cell between them."""

    def relation(wanted: Callable[[Access], bool]) -> isl.UnionMap:
        maps = []
        for statement in statements:
            accesses = tuple(a for a in statement.accesses if a.memory == memory and wanted(a))
            if accesses:
                cells = footprint(statement, accesses).intersect(context)
                maps.append(sets.as_map(cells, statement.iterators, accesses[0].subscripts, statement.name, "cell"))
        return union_of(maps)

    info = isl.UnionAccessInfo.from_sink(relation(is_sink)).set_may_source(relation(is_source))
    info = info.set_kill(relation(lambda access: access.writes and access.exact))
    flow = info.set_schedule_map(_source_order(statements)).compute_flow()
    by_name = {statement.name: statement for statement in statements}
    pairs = {}
    for dependence in maps_of(flow.get_may_dependence()):
        source, sink = (by_name[dependence.get_tuple_name(side)] for side in (isl.dim_type.in_, isl.dim_type.out))
        pairs[source.name, sink.name] = sets.from_map(dependence, source.iterators, tuple(sink.primed.values()))
    return Flow(pairs, not flow.get_may_no_source().is_empty())


def union_of(maps: Iterable[isl.Map]) -> isl.UnionMap:
    result = isl.UnionMap("{}")
    for relation in maps:
        result = result.add_map(relation)
    return result


def maps_of(relation: isl.UnionMap) -> list[isl.Map]:
    found = relation.get_map_list()
    return [found.get_at(position) for position in range(found.n_map())]


def _source_order(statements: Sequence[Statement]) -> isl.UnionMap:
    """{ S[iterators] -> [position, counter, position, counter, ..., position] }."""
    ordered = sorted(statements, key=lambda statement: statement.rank)
    times = [Var(f"#t{k}") for k in range(2 * max(len(statement.source.levels) for statement in statements) + 1)]
    first_in: dict[int, int] = {}
    maps = []
    for position, statement in enumerate(ordered):
        stamp: list[Expr | int] = []
        for level in statement.source.levels:
            stamp += [first_in.setdefault(level.loop.serial, position), level.value]
        stamp += [position] * (len(times) - len(stamp))
        maps.append(sets.as_map(sets.where(*map(build.eq, times, stamp)), statement.iterators, times, statement.name))
    return union_of(maps)
