"""Rounds in which every element is updated from a pivot row and a pivot column, on both sides of the pivot.

Shortest paths, transitive closure and Gauss-Jordan elimination are of this kind. In blocks K of the rounds:

    for k in range(n):                                 for K in blocks(n):
        for i in range(n):                                 the rows in K take their rounds, and leave R[k, j]
            for j in range(n):                    ->       the columns in K take theirs, and leave C[i, k]
                D[i, j] = f(D[i, j],                       for i, j outside K:  # a matrix product
                            D[i, k], D[k, j])                  for k in K:
                                                                   D[i, j] = f(D[i, j], C[i, k], R[k, j])

Later rounds overwrite a pivot row, so R and C are snapshots of what round k has read. Each side of K has its own, since
round k itself may change its pivots. Every update thus gets the operands that the source gives it, whatever f is.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyc.ir import Buffer, Expr, build
from polyc.poly.auto.rules.products import product_of
from polyc.poly.auto.search import Candidate, Search, SearchScope, divides, heaviest, reference
from polyc.poly.model.scop import Statement
from polyc.poly.plan import Plan
from polyc.poly.steps import Snapshot, Split, Tile
from polyc.poly.steps.arguments import write_index

#: The fringe has 2 * _BLOCK / n of the work, and the bulk's register tiles load and store once for each _BLOCK terms.
_BLOCK = 64

#: With fewer blocks than this, the fringe is most of the work.
_FEWEST_BLOCKS = 8

#: The statements of one round. Each becomes up to thirteen.
_MOST_STATEMENTS = 8


def candidates(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    leaf = heaviest(plan)
    product = product_of(plan, leaf, scope)
    if product is None or product.reductions != (scope.depth,) or len(product.order) > 3:
        return
    statement, pivot = plan.scop.statements[leaf.statement], leaf.levels[scope.depth].value
    (write,) = (access for access in statement.accesses if access.writes)
    rows = leaf.levels[product.rows[0]].value
    if (
        product.extents[scope.depth] < _FEWEST_BLOCKS * _BLOCK
        or len(plan.tree.leaves) > _MOST_STATEMENTS
        or len(write.indices) < 2
        or not divides(plan.scop, statement, build.lt(rows, pivot))
        or not any(_reads_pivots(plan.scop.statements[name], write.buffer, pivot) for name in plan.tree.positions)
    ):
        return
    blocked, names = plan.attempt(Tile(((reference(leaf, scope.depth), _BLOCK),))), list(plan.tree.positions)
    for axis in (-2, -1):
        sides: list[str] = []
        for name in names:
            if blocked and (split := _split_at_block(blocked, name, scope.depth + 1, write.buffer, axis)):
                blocked = split
                sides += (part for part in (f"{name}_0", f"{name}_1") if part in split.tree.positions)
        names = sides
    if blocked and names:
        yield f"pivots in blocks of {_BLOCK}", search.inner(blocked, scope.inside(tiled=True))


def _reads_pivots(statement: Statement, matrix: Buffer, pivot: Expr) -> bool:
    return any(a.buffer == matrix and not a.writes and pivot in a.indices for a in statement.accesses)


def _split_at_block(plan: Plan, name: str, depth: int, matrix: Buffer, axis: int) -> Plan | None:
    """Split off the instances on each side of the block of pivots, with snapshots of the pivots that they read."""
    statement, pivot = plan.scop.statements[name], plan.tree.leaf(name).levels[depth].value
    accesses = sorted((a for a in statement.accesses if a.buffer == matrix), key=lambda access: not access.writes)
    var = accesses[0].indices[axis] if accesses else pivot
    if var == pivot or var not in statement.iterators:
        return None
    start = _BLOCK * (pivot // _BLOCK)
    tests = build.lt(var, start), build.le(start + _BLOCK, var)
    split = plan.attempt(Split(name, tuple(write_index(test, statement) for test in tests)))
    for side in (f"{name}_0", f"{name}_1"):
        split = split and (split.attempt(Snapshot(side, matrix.name, write_index(var, statement))) or split)
    return split
