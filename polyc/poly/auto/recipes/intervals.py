"""Dynamic programs over intervals, in which a cell combines earlier cells of its row and of its column.

RNA folding, matrix chains and optimal search trees are of this kind. In square tiles I by J of the table:

    for i in reversed(range(n)):                     for I, J in the diagonals of tiles:  # parallel along each
        for j in range(i + 1, n):                        for i in I, j in J, k between I and J:  # a matrix product
            for k in range(i + 1, j):           ->           T[i, j] = max(T[i, j], T[i, k] + T[k, j])
                T[i, j] = max(T[i, j],                   for i in reversed(I):  # the fringe
                    T[i, k] + T[k, j])                       for k in I, j in J: ...
                                                             for k in J, j in J: ...

The operands of the product lie in tiles that are finished. With tiles of b, the fringe has about 3 b / n of the work.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from polyc.ir import Buffer, Expr, build
from polyc.ir.traversal import free_vars
from polyc.poly import sets
from polyc.poly.auto.rules.rows import banded
from polyc.poly.auto.search import Candidate, Search, SearchScope, heaviest, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.model.scop import Statement
from polyc.poly.plan import Plan
from polyc.poly.steps import Detach, Split, Tile, Wavefront
from polyc.poly.steps.arguments import write_index

#: The side of a tile. The fringe grows with it, and the share of copying operands shrinks.
_TILE = 64

#: With fewer tiles than this along a side, the fringe is most of the work.
_FEWEST_TILES = 6


@dataclass(frozen=True)
class _Axis:
    """One subscript of the `cell` that a term goes to, and that of the `operand` which differs from it there."""

    cell: Expr
    operand: Expr
    ascends: bool

    def time(self, subscript: Expr) -> Expr:
        """Operands come before their cell. Tiles have the same edges in either direction."""
        return subscript if self.ascends else -subscript - 1

    @property
    def is_in_tile(self) -> Expr:
        return build.le(_TILE * (self.time(self.cell) // _TILE), self.time(self.operand))


def candidates(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    leaf = heaviest(plan)
    statement = plan.scop.statements[leaf.statement]
    if not scope.lanes or scope.tiled or len(leaf.levels) != scope.depth + 3 or statement.is_opaque:
        return
    found = _table(plan, statement)
    if found is None or geometry(plan.scop, leaf).extent(scope.depth, scope.depth) < _FEWEST_TILES * _TILE:
        return
    table, axes = found
    if table.name in statement.written:
        # The product must not wait for the other updates of its cells.
        plan = plan.attempt(Detach(statement.name)) or plan
    rows = [{name: axis.time(axis.cell) for name in plan.tree.positions} for axis in axes]
    tiled = banded(plan, scope.depth, ["row", "column"], rows)
    tiled = tiled and tiled.attempt(
        Tile(tuple((reference(tiled.tree.leaves[0], scope.depth + k), _TILE) for k in (0, 1))),
        Split(statement.name, tuple(write_index(axis.is_in_tile, statement) for axis in reversed(axes))),
    )
    if tiled and search.could_use_threads(plan, scope):
        tiled = tiled.attempt(Wavefront(*(reference(tiled.tree.leaves[0], scope.depth + k) for k in (0, 1))))
    yield "bulk and fringe in square tiles", tiled and search.inner(tiled, scope.inside(2, threads=False, tiled=True))


def _table(plan: Plan, statement: Statement) -> tuple[Buffer, list[_Axis]] | None:
    """The array in which a sum reads the row and the column of one cell, each on one side of that cell."""
    if not any(access.reduction for access in statement.accesses):
        return None
    written = frozenset().union(*(plan.scop.statements[name].written for name in plan.tree.positions))
    reads = [a for a in statement.accesses if a.exact and a.memory in written and not a.reduction]
    counter, domain = statement.iterators[-1], statement.domain & plan.scop.context
    for row, column in permutations(reads, 2):
        moves = [counter in free_vars(index) for index in (*row.indices[-2:], *column.indices[-2:])]
        if row.buffer == column.buffer and moves == [False, True, True, False]:
            axes = [
                _Axis(cell, operand, ascends)
                for cell, operand in ((row.indices[-2], column.indices[-2]), (column.indices[-1], row.indices[-1]))
                for ascends, test in ((True, build.lt(operand, cell)), (False, build.lt(cell, operand)))
                if domain.is_subset(sets.where(test))
            ]
            return (row.buffer, axes) if len(axes) == 2 else None
    return None
