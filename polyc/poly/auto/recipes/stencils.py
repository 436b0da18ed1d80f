"""Time tiling: skew a nest whose dependences reach only a bounded way, until all its loops can be tiled.

For example:

    for t in range(steps):                      for t_tile in ...:
        for i in range(1, n - 1):          ->       for w_tile in ...:
            A[i] = f(A[i - 1], A[i + 1])                for t in tile(t_tile):
                                                            for w in tile(w_tile):  # w = i + t
                                                                A[w - t] = f(A[w - t - 1], A[w - t + 1])

The distances (0, 1) and (1, -1) become (0, 1) and (1, 0). None is negative, so tiles are legal, and the data of a tile
stays in cache for all its time steps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product as combinations
from math import inf, prod

from polyc.ir import Expr
from polyc.ir.traversal import free_vars
from polyc.poly import sets
from polyc.poly.analysis.dependences import among
from polyc.poly.analysis.legality import element_bytes
from polyc.poly.auto.recipes.loops import rows_in_flight
from polyc.poly.auto.rules.fusion import is_free
from polyc.poly.auto.rules.rows import Row, banded, iterator_of
from polyc.poly.auto.search import Candidate, Search, SearchScope, even_size, heaviest, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.streams import LINE, footprint, streams
from polyc.poly.extraction.privatization import shared_source_depth
from polyc.poly.graphs import shortest_paths
from polyc.poly.plan import Plan, Step
from polyc.poly.steps import Contract, Diamond, Parallel, Skew, Tile, Wavefront
from polyc.poly.steps.storage import array_reference
from polyc.poly.tree import Leaf

_STEEPEST_SKEW = 8
_LONGEST_SHIFT = 64

#: The share of the private cache for what one time step of a tile touches.
_TILE_SHARE = 0.4

#: Rows no longer than this are left whole, and longer ones are cut to about this.
_ROW_BYTES = 4096


def candidates(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    leaf, machine = heaviest(plan), search.machine
    nest = plan.tree.nest(leaf.statement, scope.depth)
    shape = geometry(plan.scop, leaf)
    if (
        scope.tiled
        or not scope.lanes
        or not 1 <= len(leaf.levels) - scope.depth - 1 <= 3
        or shape.trip(scope.depth) < 3
    ):
        return
    cache = machine.private_cache.size * _TILE_SHARE
    shapes = sorted((geometry(plan.scop, each) for each in plan.tree.leaves), key=lambda each: each.instances)
    arrays = {s.buffer: footprint(s, each) for each in shapes for s in streams(plan.scop, each)}
    threads = search.could_use_threads(plan, scope)
    if is_free(plan.scop, nest) or (sum(s.bytes[scope.depth] for s in arrays.values()) < 2 * cache and not threads):
        return
    skewed = _skewed(plan, scope, leaf)
    if skewed is None:
        return
    rank = len(leaf.levels) - scope.depth - 1
    extents = [shape.trip(scope.depth + 1 + axis) for axis in range(rank)]
    size = element_bytes([plan.scop.statements[leaf.statement]])
    point_bytes = (
        sum(buffer.dtype.size for buffer, s in arrays.items() if s.elements[scope.depth] >= prod(extents) / 2) or size
    )
    space = _space_tile(
        extents, cache / point_bytes, size, machine.cores if threads else 1, rows_in_flight(machine.lanes(size))
    )
    steps = shape.trip(scope.depth)
    for length in dict.fromkeys(even_size(steps, most, 1, machine.cores * 2 if threads else 1) for most in (8, 32)):
        yield f"time tiles of {length}", _tiled(search, skewed, scope, [length, *space], (0, 1) if threads else None)
    if threads and rank == 1:
        width = even_size(extents[0], cache / point_bytes, LINE // size, machine.cores)
        diamonds = plan.attempt(Diamond(nest.reference, reference(leaf, scope.depth + 1), width))
        diamonds = diamonds and diamonds.attempt(Parallel(reference(diamonds.tree.leaves[0], scope.depth + 1)))
        yield "diamonds", diamonds and search.inner(diamonds, scope.inside(3, threads=False, tiled=True))
    if threads and len(space) > 1 and steps < 16 * machine.cores:
        yield "time tiles, diagonals in space", _tiled(search, skewed, scope, [even_size(steps, 32), *space], (1, 2))


def _space_tile(extents: Sequence[float], points: float, size: int, cores: int, rows: int) -> list[int]:
    """Sizes for a tile of about this many points. The last is left out if rows are best kept whole."""
    if len(extents) == 1:
        return [even_size(extents[0], min(points, 4 * _ROW_BYTES / size, extents[0] / (4 * cores)), LINE // size)]
    whole_rows = extents[-1] * size <= 1.5 * _ROW_BYTES
    row = extents[-1] if whole_rows else even_size(extents[-1], _ROW_BYTES / size, LINE // size)
    edge = max(4.0, (points / row) ** (1 / (len(extents) - 1)))
    outer = [
        max(2, int(min(edge, extent / (2 * cores) if axis == 0 else inf))) for axis, extent in enumerate(extents[:-1])
    ]
    outer = [edge - edge % (rows if edge >= 2 * rows else 4 if edge > 4 else 1) for edge in outer]
    return outer if whole_rows else [*outer, int(row)]


def _tiled(
    search: Search, plan: Plan, scope: SearchScope, sizes: Sequence[int], diagonal: tuple[int, int] | None
) -> Plan | None:
    leaf = plan.tree.leaves[0]
    tiled = plan.attempt(Tile(tuple((reference(leaf, scope.depth + k), size) for k, size in enumerate(sizes))))
    if tiled and diagonal:
        tiled = tiled.attempt(Wavefront(*(reference(tiled.tree.leaves[0], scope.depth + k) for k in diagonal)))
    # Where the outer loop is a row of a table rather than time, it is one of the loops left to schedule.
    inside = len(sizes) + (len(leaf.levels) - scope.depth > 2 or len(plan.tree.leaves) > 1)
    return tiled and search.inner(tiled, scope.inside(inside, threads=False, tiled=True))


def _skewed(plan: Plan, scope: SearchScope, anchor: Leaf) -> Plan | None:
    """One band over time and space in which no dependence runs backwards in any loop."""
    rank = len(anchor.levels) - scope.depth - 1
    plan = plan.attempt(*_contractions(plan, scope)) or plan
    positions = {leaf.statement: _position(plan, leaf, scope, rank) for leaf in plan.tree.leaves}
    if any(position is None for position in positions.values()):
        return None
    rows: list[Row] = [{leaf.statement: leaf.levels[scope.depth].value for leaf in plan.tree.leaves}]
    shifted, skews = [], []
    for axis in range(rank):
        row = {name: position[axis] for name, position in positions.items() if position}
        solution = _skew_and_shift(plan, scope, rows, row)
        if solution is None:
            return None
        factors, shifts = solution
        shifted.append({name: value + shifts[name] for name, value in row.items()})
        rows.append(
            {
                name: value + sum(f * outer[name] for f, outer in zip(factors, rows))
                for name, value in shifted[-1].items()
            }
        )
        skews.append(factors)
    is_in_place = all(
        leaf.shared_depth(anchor) == len(anchor.levels)
        and [lv.value for lv in leaf.levels[scope.depth + 1 :]] == [row[leaf.statement] for row in shifted]
        for leaf in plan.tree.leaves
    )
    if not is_in_place:
        return banded(plan, scope.depth + 1, [level.name for level in anchor.levels[scope.depth + 1 :]], rows[1:])
    names = [reference(anchor, scope.depth + k) for k in range(rank + 1)]
    return plan.attempt(
        *(Skew(names[k + 1], names[by], f) for k, factors in enumerate(skews) for by, f in enumerate(factors) if f)
    )


def _contractions(plan: Plan, scope: SearchScope) -> list[Step]:
    """A grid that is new in each time step would need a copy for each step of a tile. One serves, given more skew."""
    steps: list[Step] = []
    for buffer in sorted(plan.scop.temporaries, key=lambda each: each.name):
        users = [
            plan.scop.statements[name]
            for name in plan.tree.positions
            if buffer.name in plan.scop.statements[name].touched
        ]
        if users and not any(fold.buffer == buffer for fold in plan.scop.folds):
            time = iterator_of(plan.scop, plan.tree.leaf(users[0].name), scope.depth)
            indices = next(access.indices for access in users[0].accesses if access.buffer == buffer)
            if (
                time in indices
                and time in users[0].iterators
                and shared_source_depth(users) <= users[0].iterators.index(time) + 1
            ):
                steps.append(Contract(array_reference(plan.tree, buffer), indices.index(time), 1))
    return steps


def _position(plan: Plan, leaf: Leaf, scope: SearchScope, rank: int) -> list[Expr] | None:
    """Where in space an instance is: its own loops if it has enough of them, or else the subscripts that it writes."""
    statement = plan.scop.statements[leaf.statement]
    own = [level.value for level in leaf.levels[scope.depth + 1 :]]
    writes = [access for access in statement.accesses if access.writes]
    outer = {var for level in leaf.levels[: scope.depth + 1] for var in free_vars(level.value)} & set(
        statement.iterators
    )
    if len(own) == rank:
        return own
    if len(own) > rank or len(writes) != 1 or not writes[0].exact:
        return None
    subscripts = [index for index in writes[0].indices if outer.isdisjoint(free_vars(index))]
    return subscripts[-rank:] if len(subscripts) >= rank else None


def _skew_and_shift(
    plan: Plan, scope: SearchScope, outer: Sequence[Row], row: Row
) -> tuple[tuple[int, ...], dict[str, int]] | None:
    """The least factors f, and shifts s, such that row + f · outer + s never decreases along a dependence.

    For given factors these are difference constraints, s[sink] - s[source] >= -(least distance): shortest paths.
    """
    pairs = []
    for dependence in among(plan.scop, plan.tree.positions):
        source, sink = dependence.source.name, dependence.sink.name
        points = dependence.where(dependence.together(plan.tree.leaf(source), plan.tree.leaf(sink), scope.depth))
        if points is not None and not dependence.reduction:
            gaps = [dependence.distance(each[source], each[sink]) for each in (row, *outer)]
            pairs.append((source, sink, points, gaps))
    choices = [range(_STEEPEST_SKEW + 1), *(range(2) for _ in outer[1:])]
    for factors in sorted(combinations(*choices), key=lambda f: (sum(f[1:]), f)):
        edges = []
        for source, sink, points, gaps in pairs:
            least = sets.least(points, sum((f * gap for f, gap in zip(factors, gaps[1:])), gaps[0]))
            if least < -_LONGEST_SHIFT and factors[0] > 1:
                return None
            if least < (0 if source == sink else -_LONGEST_SHIFT):
                break
            edges.append((source, sink, least))
        else:
            if (lengths := shortest_paths(row, edges)) is not None:
                return factors, {name: -int(lengths[name]) for name in row}
    return None
