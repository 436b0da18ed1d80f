"""Recognize any statement of the form `C[b, i, j] = C[b, i, j] ⊕ f(A[b, i, k], B[b, k, j])`.

The loops are told apart by the accesses alone: *reductions* do not move the output, the *column* moves it least,
*rows* leave an operand of the column where it is, and the rest are *batch* loops.

It changes no loop itself. `locality` and `blocking` go by the roles that it finds:

    for k in range(p):                              for i in range(n):          # row: B stays
        for j in range(m):                     ->       for j in range(m):      # column: C moves by one element
            for i in range(n):                              for k in range(p):  # reduction: C stays
                C[i, j] += A[i, k] * B[k, j]                    C[i, j] += A[i, k] * B[k, j]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from polyc.ir import Const, Load, Op, Stmt, Store, Var
from polyc.ir.algebra import linear
from polyc.ir.traversal import find, free_vars
from polyc.poly.analysis.legality import element_bytes
from polyc.poly.analysis.packing import in_terms_of_loops
from polyc.poly.auto.rules.rows import iterator_of
from polyc.poly.auto.rules.windows import sliding
from polyc.poly.auto.search import Search, SearchScope, heaviest
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import stride
from polyc.poly.model.scop import Access, Scop, Statement
from polyc.poly.plan import Plan
from polyc.poly.tree import Leaf

#: A sliding window of up to this many terms is a stencil.
_SHORT_WINDOW = 32


@dataclass(frozen=True)
class Product:
    """The depths of the loops by role, and their extents. The last of the `rows` is unrolled.

    In the subscripts of `statement`, each iterator moves with its own loop alone.
    """

    statement: Statement
    batch: tuple[int, ...]
    rows: tuple[int, ...]
    column: int
    reductions: tuple[int, ...]
    extents: dict[int, float]
    row_reads: tuple[Access, ...]
    column_reads: tuple[Access, ...]

    @property
    def order(self) -> tuple[int, ...]:
        return (*self.batch, *self.rows, self.column, *self.reductions)

    def size(self, depths: Sequence[int]) -> float:
        return prod(self.extents[depth] for depth in depths)


def product_of(plan: Plan, leaf: Leaf, scope: SearchScope) -> Product | None:
    scop, statement = plan.scop, plan.scop.statements[leaf.statement]
    depths = range(scope.depth, len(leaf.levels))
    if not scope.lanes or len(depths) < 3 or not _is_update(statement.body):
        return None
    found = {depth: iterator_of(scop, leaf, depth) for depth in depths}
    iterators = {depth: var for depth, var in found.items() if var}
    if len(set(iterators.values())) < len(depths):
        return None
    if (body := in_terms_of_loops(statement.body, statement, leaf)) != statement.body:
        statement = replace(statement, body=body)
    (write,) = (access for access in statement.accesses if access.writes)
    if not write.exact:
        return None
    extents = {depth: geometry(scop, leaf).extent(scope.depth, depth) for depth in depths}
    outputs = [depth for depth in depths if _moves(write, iterators[depth])]
    reductions = [depth for depth in depths if depth not in outputs]
    reads = [a for a in statement.accesses if a.indices != write.indices or a.buffer != write.buffer]
    reads = [access for access in reads if any(_moves(access, iterators[depth]) for depth in reductions)]
    # Each result of a pooling sums a block of its own, which only the bounds show. Those loops share no operand.
    pooled = [depth for depth in outputs if _has_own_blocks(scop, leaf, depth)]

    # Nor do the results of a short window share much: it only seems to stay in place, as its counter is absolute.
    is_short = prod(geometry(scop, leaf).trip(depth) for depth in reductions) <= _SHORT_WINDOW
    if is_short and any(sliding(scop, leaf, depth) for depth in outputs):
        return None

    def column_rank(depth: int) -> tuple[bool, bool, float, int]:
        in_panels = any(panel_width(access, iterators[depth]) for access in reads)
        step = _output_stride(scop, statement, write, iterators[depth])
        # Ties go by the source's order, which reordering the loops leaves alone.
        return extents[depth] < 4, not in_panels, step, -statement.iterators.index(iterators[depth])

    for column in sorted(outputs, key=column_rank)[:2]:
        column_reads = tuple(access for access in reads if _moves(access, iterators[column]))
        shared = [a for a in column_reads if sum(extents[d] > 1 and not _moves(a, iterators[d]) for d in outputs)]
        rows = [d for d in outputs if d != column and shared and not any(_moves(a, iterators[d]) for a in shared)]
        rows = [depth for depth in rows if depth not in pooled]
        if extents[column] < 2 or prod(extents[d] for d in rows) < 2 or prod(extents[d] for d in reductions) < 2:
            continue
        rows.sort(
            key=lambda depth: (
                extents[depth] > 1,
                extents[depth] >= 4,
                -_output_stride(scop, statement, write, iterators[depth]),
            )
        )
        row_reads = tuple(
            access for access in reads if access not in column_reads and _moves(access, iterators[rows[-1]])
        )
        if write.reduction:
            reductions.sort(
                key=lambda d: (
                    extents[d] > 1,
                    extents[d] >= 8,
                    -sum(stride(a.buffer, a.indices, iterators[d], scop) for a in row_reads),
                )
            )
        batch = tuple(depth for depth in outputs if depth != column and depth not in rows)
        return Product(statement, batch, tuple(rows), column, tuple(reductions), extents, row_reads, tuple(shared))
    return None


def is_large(search: Search, plan: Plan, scope: SearchScope) -> bool:
    """Is a register tile so surely best that other schedules need not be tried?"""
    leaf = heaviest(plan)
    product = product_of(plan, leaf, scope)
    lanes = search.machine.lanes(element_bytes([plan.scop.statements[leaf.statement]]))
    return (
        product is not None
        and product.extents[product.column] >= lanes
        and product.size(product.rows) >= 4
        and product.size(product.reductions) >= 4
    )


def _has_own_blocks(scop: Scop, leaf: Leaf, depth: int) -> bool:
    """Does a window slide with this loop by its whole length, as `range(2 * i, 2 * i + 2)` does?"""
    moved, outer = sliding(scop, leaf, depth), leaf.levels[depth].value
    return any(
        abs(linear(moved[level.value]).terms[outer]) >= geometry(scop, leaf).trip(inner)
        for inner, level in enumerate(leaf.levels)
        if level.value in moved
    )


def _is_update(body: Stmt) -> bool:
    """Does it read the element that it stores? A register tile keeps the order of the terms, so any update will do."""
    return isinstance(body, Store) and Load(body.buffer, body.indices) in find(body.value, Load)


def _moves(access: Access, var: Var) -> bool:
    return var in free_vars(access.indices)


def panel_width(access: Access, var: Var) -> int:
    """B, if the last subscript is `var mod B`."""
    match access.indices:
        case (*_, Op("mod", (dividend, Const(width)))) if dividend == var:
            return int(width)
    return 0


def _output_stride(scop: Scop, statement: Statement, write: Access, var: Var) -> float:
    """The stride of the result along a loop. A scalar accumulator has none: that of the array it goes to counts."""
    if write.buffer in scop.temporaries:
        for other in scop.statements.values():
            if other.rank > statement.rank and write.buffer.name in other.touched and var in other.iterators:
                for access in other.accesses:
                    if access.writes and access.buffer != write.buffer and _moves(access, var):
                        return stride(access.buffer, access.indices, var, scop)
    return stride(write.buffer, write.indices, var, scop)
