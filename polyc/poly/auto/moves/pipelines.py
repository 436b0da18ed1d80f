"""Stages that hand large temporaries to one another: compute them tile by tile, and recompute the overlaps.

For example:

    for i in range(n + 1):                     for i_tile in range(n // 32):  # parallel
        T[i, :] = f(x[i, :])              ->       for i in range(32 * i_tile, 32 * i_tile + 33):
    for i in range(n):                                 T_local[i - 32 * i_tile, :] = f(x[i, :])
        y[i, :] = T[i, :] + T[i + 1, :]            for i in range(32 * i_tile, 32 * i_tile + 32):
                                                       y[i, :] = ...  # from T_local

A tile of h rows whose stages reach r rows further repeats r / h of the producers' work, and keeps T in cache.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from polyc.ir import Buffer
from polyc.poly.analysis.legality import carried_reductions
from polyc.poly.auto.rules.fusion import is_free
from polyc.poly.auto.rules.products import product_of
from polyc.poly.auto.search import Candidate, Search, SearchScope, even_size, heaviest, is_strip, open_nests, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.streams import LINE, footprint, streams
from polyc.poly.plan import Plan
from polyc.poly.steps import ComputeAt, Parallel, Tile
from polyc.poly.tree import Nest, nests_at

#: The share of the private cache for one tile of all the temporaries.
_TILE_SHARE = 0.4

#: Tiles have about this many rows, so that the rows recomputed at their edges are few among them.
_ROWS = 32

_MOST_STATEMENTS = 32


@dataclass(frozen=True)
class Pipeline:
    """`buffers` are the temporaries, from the last written to the first, and `bytes` is their size."""

    statements: tuple[str, ...]
    consumer: Nest
    buffers: tuple[Buffer, ...]
    bytes: float


def recompute(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """The pipelines in tiles, one more in each candidate. Their nests are finished."""
    labels = []
    for pipeline in list(_pipelines(search, plan, scope)):
        if part := _tiled(search, plan.focus(pipeline.statements), pipeline, scope):
            plan = plan.merge(pipeline.statements, part)
            labels.append(pipeline.consumer.reference)
            yield f"all stages in each tile of {', '.join(labels)}", plan


def _pipelines(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Pipeline]:
    """Runs of sibling nests in which only the last has results that outlive the run."""
    nests = [nest for nest in open_nests(plan, scope) if not is_strip(nest.leaves[0].levels[scope.depth])]
    while len(nests) > 1 and plan.scop.temporaries and not scope.tiled and scope.lanes and not search.is_late():
        consumer = nests.pop()
        pipeline = _ending_in(plan, nests, consumer, scope)
        if (
            pipeline
            and pipeline.bytes > 2 * _capacity(search)
            and not search.is_negligible(plan.focus(pipeline.statements))
        ):
            nests = [nest for nest in nests if nest.statements[0] not in pipeline.statements]
            yield pipeline


def _tiled(search: Search, plan: Plan, pipeline: Pipeline, scope: SearchScope) -> Plan | None:
    leaf = heaviest(plan.focus(pipeline.consumer.statements))
    shape, depth = geometry(plan.scop, leaf), scope.depth
    if not shape.instances:
        return None
    threads = search.could_use_threads(plan, scope)
    rows = shape.trip(depth) * _capacity(search) / pipeline.bytes
    is_perfect = all(other.shared_depth(leaf) > depth + 1 for other in pipeline.consumer.leaves)
    sizes = [even_size(shape.trip(depth), max(rows, 1), 1, search.machine.cores if threads else 1)]
    if rows < _ROWS / 2 and is_perfect:
        height = min(_ROWS, shape.trip(depth) / search.machine.cores)
        unit = LINE // 4 if len(leaf.levels) == depth + 2 else 1
        sizes = [
            even_size(shape.trip(depth), height),
            even_size(shape.trip(depth + 1), shape.trip(depth + 1) * rows / height, unit),
        ]
    result = plan.attempt(Tile(tuple((reference(leaf, depth + k), size) for k, size in enumerate(sizes))))
    if result is None:
        return None
    outer, at = (reference(result.tree.leaf(leaf.statement), depth + k) for k in (0, len(sizes) - 1))
    for buffer in pipeline.buffers:
        if any(buffer.name in result.scop.statements[name].written for name in result.tree.positions):
            result = result.attempt(ComputeAt(buffer.name, at))
            if result is None:
                return None
    result = (threads and result.attempt(Parallel(outer))) or result
    inside = result.tree.resolve_one(at).statements
    result = search.within(result, inside, scope.inside(len(sizes), threads=False, tiled=True))
    for nest in nests_at(result.tree.leaves, depth):
        result = result if leaf.statement in nest.statements else search.within(result, nest.statements, scope)
    return result


def _capacity(search: Search) -> float:
    return _TILE_SHARE * search.machine.private_cache.size


def _ending_in(plan: Plan, earlier: list[Nest], consumer: Nest, scope: SearchScope) -> Pipeline | None:
    scop = plan.scop
    if not _is_stage(plan, consumer, scope):
        return None
    members, first = set(consumer.statements), consumer
    sizes: dict[Buffer, float] = {}
    for nest in reversed(earlier[-_MOST_STATEMENTS:]):
        read = frozenset().union(*(scop.statements[name].touched for name in members))
        written = {a.buffer for name in nest.statements for a in scop.statements[name].accesses if a.writes}
        passed = sorted((buffer for buffer in written if buffer.name in read), key=lambda buffer: buffer.name)
        names, inside = {buffer.name for buffer in written}, members | set(nest.statements)
        if (
            not passed
            or len(inside) > _MOST_STATEMENTS
            or not written <= scop.temporaries
            or not _is_stage(plan, nest, scope)
        ):
            continue
        if any(not names.isdisjoint(other.touched) for other in scop.statements.values() if other.name not in inside):
            continue
        members, first = inside, nest
        for leaf in nest.leaves:
            shape = geometry(scop, leaf)
            sizes |= {
                s.buffer: footprint(s, shape).bytes[scope.depth] for s in streams(scop, shape) if s.buffer in passed
            }
    return Pipeline(plan.tree.span(first, consumer), consumer, tuple(sizes), sum(sizes.values())) if sizes else None


def _is_stage(plan: Plan, nest: Nest, scope: SearchScope) -> bool:
    """Independent rows, and no product, which has better things to do with the cache."""
    if len(nest.leaves) > _MOST_STATEMENTS or any(product_of(plan, leaf, scope) for leaf in nest.leaves):
        return False
    return is_free(plan.scop, nest) and not carried_reductions(plan.scop, nest)
