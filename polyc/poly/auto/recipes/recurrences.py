"""Nests whose statements feed one another, such as factorizations and triangular solves.

For a triangular solve with many right-hand sides, in blocks K of the loop k:

    for i in range(n):                          for K in blocks(n):
        for k in range(i):                 ->       for i in K:  # the fringe
            X[i, :] -= L[i, k] * X[k, :]                for k in range(K.start, i):
                                                            X[i, :] -= L[i, k] * X[k, :]
                                                    for i in range(K.stop, n):  # the bulk: a matrix product
                                                        for k in K:
                                                            X[i, :] -= L[i, k] * X[k, :]

With blocks of b, the fringe has about b / n of the work.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import product as combinations

from polyc.ir import Expr, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import free_vars
from polyc.poly import sets
from polyc.poly.analysis.statement_order import components
from polyc.poly.auto.recipes import loops
from polyc.poly.auto.rules.fusion import is_free
from polyc.poly.auto.rules.products import Product, product_of
from polyc.poly.auto.rules.rows import Row, find_row, hoisted
from polyc.poly.auto.search import Candidate, Search, SearchScope, divides, even_size, heaviest, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.plan import Plan
from polyc.poly.steps import Detach, Pack, Parallel, Split, Tile
from polyc.poly.steps.arguments import write_index
from polyc.poly.tree import Leaf

#: The first size makes the bulk's sums long enough for a register tile; the second leaves little fringe.
_BLOCKS = (128, 16)

#: A whole number of register tiles, whether of rows or of columns.
_STRIP = 96

#: A fringe with less than this share of the program's work is not blocked again.
_WORTH_BLOCKING = 0.015

#: Fewer rounds than this do not repay a copy of the matrix.
_FEWEST_ROUNDS = 8

#: A tile of so many strips has them all, and so is a place for what is done once before them.
_ALL_STRIPS = 1 << 20


def blocked(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Delay the updates that nothing waits for.

    With the reduction loop k outermost and cut into blocks, an element whose subscripts all lie past the block is
    only accumulated into while the block runs. Those updates (the bulk) are split off, and become a register tile
    of their own. The rest (the fringe) is a thinner problem of the same kind.
    """
    leaf = heaviest(plan)
    product = product_of(plan, leaf, scope)
    if product is None or len(product.reductions) > 1 or search.is_negligible(plan, _WORTH_BLOCKING):
        return
    depth = product.reductions[0]
    written = frozenset().union(*(plan.scop.statements[name].written for name in plan.tree.positions))
    feeds_back = any(access.memory in written for access in (*product.row_reads, *product.column_reads))
    if (
        (len(plan.tree.leaves) == 1 or not feeds_back)
        and list(product.order) == sorted(product.order)
        and is_free(plan.scop, plan.tree.nests[scope.depth])
    ):
        return
    sizes = [size for size in _BLOCKS if product.extents[depth] > (4 if scope.tiled else 2.5) * size]
    if not sizes:
        return
    if (
        sizes == [_BLOCKS[-1]]
        and search.could_use_threads(plan, scope)
        and (strips := _strips_on_threads(plan, scope, product))
    ):
        for label, each in blocked(search, strips, scope.inside(threads=False)):
            yield f"strips on threads, {label}", each
            return
    level = leaf.levels[depth]
    for value in (level.value, -level.value):
        row = find_row(plan, scope.depth, leaf, value)
        if row and _later_subscripts(plan.scop, plan.scop.statements[leaf.statement], value):
            outer = hoisted(plan, scope.depth, leaf, level.name, row)
            tiled = outer and outer.attempt(
                Tile(((reference(outer.tree.leaf(leaf.statement), scope.depth), sizes[0]),))
            )
            parts = tiled and _split_by_block(tiled, row, sizes[0])
            if tiled and parts and len(parts.tree.leaves) > len(plan.tree.leaves):
                yield f"bulk and fringe in blocks of {sizes[0]}", search.inner(parts, scope.inside())
                return


def in_cached_strips(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Rounds that sweep a matrix several times, each column on its own, as projections and reflections do.

    A copy of a few columns stays in cache through all the rounds:

        for k in range(p):                            for J in strips(n):  # parallel
            for j in range(n):                   ->       B = A[:, J].copy()
                r = Q[:, k] @ A[:, j]                     for k in range(p):
                A[:, j] -= r * Q[:, k]                        B -= np.outer(Q[:, k], Q[:, k] @ B)
                                                          A[:, J] = B
    """
    if scope.tiled or is_free(plan.scop, plan.tree.nests[scope.depth]):
        return
    products = ((leaf, product_of(plan, leaf, scope)) for leaf in plan.tree.leaves)
    updates = [(leaf, product) for leaf, product in products if product and product.reductions == (scope.depth,)]
    if len(updates) != 1 or len(plan.tree.leaves) < 2 or updates[0][1].extents[scope.depth] < _FEWEST_ROUNDS:
        return
    ((leaf, product),), machine = updates, search.machine
    matrix = next(access.buffer for access in product.statement.accesses if access.writes)
    size = matrix.dtype.size * product.size((*product.batch, *product.rows, product.column))
    rounds = ((plan.scop.statements[each.statement], each.levels[scope.depth].value) for each in plan.tree.leaves)
    is_summed = any(memory == matrix.name for pair in rounds for memory, _ in _summed_axes(*pair))
    # Short pieces of long rows do not stay in the second cache, though they would fit if they were packed.
    if not is_summed or size < 2 * machine.caches[0].size:
        return
    threads = search.could_use_threads(plan, scope)
    for depth, unit in ((product.column, 4 * machine.lanes(matrix.dtype.size)), (product.rows[-1], 4)):
        extent = product.extents[depth]
        width = even_size(extent, extent * machine.private_cache.size / 2 / size, unit, machine.cores if threads else 1)
        if strips := _strips(plan, scope, leaf, depth, width):
            loop = reference(strips.tree.leaf(leaf.statement), scope.depth)
            strips = threads and strips.attempt(Parallel(loop)) or strips
            strips = search.inner(strips, scope.inside(threads=False, tiled=True))
            yield "strips in cache", _packed(strips, scope, leaf, product) if depth == product.column else strips
            return
    if size <= machine.private_cache.size / 2 and product.extents[product.column] <= _BLOCKS[-1]:
        # The columns of one block feed one another, and so form a single strip.
        if whole := plan.attempt(Tile(((reference(leaf, scope.depth), _ALL_STRIPS),))):
            panel = search.inner(whole, scope.inside(threads=False, tiled=True))
            yield "one strip in cache", panel.attempt(Pack(matrix.name, reference(whole.tree.leaves[0], scope.depth)))


def _packed(strips: Plan, scope: SearchScope, leaf: Leaf, product: Product) -> Plan:
    """Make each strip of columns contiguous; and the column that each round applies, once for all strips."""
    loop = reference(strips.tree.leaf(leaf.statement), scope.depth)
    matrix = next(access.buffer for access in product.statement.accesses if access.writes)
    whole = strips.attempt(Tile(((loop, _ALL_STRIPS),)))
    if whole is None:
        return strips
    once, rounds = reference(whole.tree.leaf(leaf.statement), scope.depth), reference(leaf, scope.depth)
    packs = (Pack(a.buffer.name, once, rounds if a.buffer == matrix else None) for a in product.row_reads)
    return whole.attempt(*packs, Pack(matrix.name, loop)) or strips


def _strips_on_threads(plan: Plan, scope: SearchScope, product: Product) -> Plan | None:
    """A fringe's long side may be independent. Strips of it then go through all the finer blocks while in cache."""
    leaf = heaviest(plan)
    depth = max((product.rows[-1], product.column), key=product.extents.__getitem__)
    tiled = _strips(plan, scope, leaf, depth, _STRIP) if product.extents[depth] >= 2 * _STRIP else None
    return tiled and tiled.attempt(Parallel(reference(tiled.tree.leaf(leaf.statement), scope.depth)))


def _strips(plan: Plan, scope: SearchScope, leaf: Leaf, depth: int, width: int) -> Plan | None:
    """The plan with strips of an inner loop outermost, if they are independent."""
    row = find_row(plan, scope.depth, leaf, leaf.levels[depth].value)
    outer = row and hoisted(plan, scope.depth, leaf, leaf.levels[depth].name, row)
    if not outer or not is_free(outer.scop, outer.tree.nest(leaf.statement, scope.depth)):
        return None
    return outer.attempt(Tile(((reference(outer.tree.leaf(leaf.statement), scope.depth), width),)))


def other_outer_loops(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """The statements of a cycle cannot be permuted one by one, but another of their loops may go outermost."""
    leaf = heaviest(plan)
    nest = plan.tree.nest(leaf.statement, scope.depth)
    if (
        not 2 <= len(leaf.levels) - scope.depth <= 3
        or len(plan.tree.leaves) > 12
        or search.is_negligible(plan, _WORTH_BLOCKING)
    ):
        return
    if is_free(plan.scop, nest) and len(components(plan.scop, plan.tree.leaves, scope.depth)) == len(plan.tree.leaves):
        return
    for depth in range(scope.depth + 1, len(leaf.levels)):
        level = leaf.levels[depth]
        row = geometry(plan.scop, leaf).extent(scope.depth, depth) > 1 and find_row(
            plan, scope.depth, leaf, level.value
        )
        other = row and hoisted(plan, scope.depth, leaf, level.name, row)
        if other:
            yield from loops.candidates(search, other, scope)
        elif depth == len(leaf.levels) - 1 and plan.scop.statements[leaf.statement].written.isdisjoint(
            b.name for b in plan.scop.temporaries
        ):
            if len(plan.tree.leaves) > 1 and (detached := plan.attempt(Detach(leaf.statement))):
                yield "terms gathered apart", search.inner(detached, scope)


def _summed_axes(statement: Statement, value: Expr) -> Iterator[tuple[str, int]]:
    """The axes of arrays along which a statement sums within one round. No element on them can wait for its update."""
    results = free_vars((value, *(index for a in statement.accesses if a.writes for index in a.indices)))
    counters = set(statement.iterators).difference(results)
    for access in statement.accesses:
        yield from ((access.memory, axis) for axis, index in enumerate(access.indices) if index in counters)


def _later_subscripts(
    scop: Scop, statement: Statement, value: Expr, ignored: Collection[tuple[str, int]] = ()
) -> list[Expr]:
    """The subscripts of the element written that never come before the reduction counter, signed to run with it."""
    writes = (access for access in statement.accesses if access.writes and access.exact)
    subscripts = (index for a in writes for axis, index in enumerate(a.indices) if (a.memory, axis) not in ignored)
    sign = -1 if min(linear(value).terms.values(), default=1) < 0 else 1
    signed = dict.fromkeys(sign * index for index in subscripts if set(free_vars(index)) & set(statement.iterators))
    domain = statement.domain & scop.context
    return [index for index in signed if index != value and domain.is_subset(sets.where(build.le(value, index)))]


def _split_by_block(plan: Plan, row: Row, size: int) -> Plan | None:
    summed = {axis for name, value in row.items() for axis in _summed_axes(plan.scop.statements[name], value)}
    for name, value in row.items():
        statement = plan.scop.statements[name]
        end = size * (value // size) + size
        domain = statement.domain & plan.scop.context
        later = _later_subscripts(plan.scop, statement, value, summed)
        tests = [(build.lt(index, end), build.le(end, index)) for index in later]
        tests = [pair for pair in tests if divides(plan.scop, statement, pair[0])]
        cases = [build.all_of(case) for case in combinations(*tests) if not (domain & sets.where(*case)).is_empty()]
        if len(cases) > 1:
            split = plan.attempt(Split(name, tuple(write_index(case, statement) for case in cases)))
            if split is None:
                return None
            plan = split
    return plan
