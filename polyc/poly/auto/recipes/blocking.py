"""Register tiles and cache blocks for a product.

A block of the column operand is packed to stay in the second cache. A few rows at a time stream past it from the
first, while a tile of accumulators stays in registers.

For example:

    for i in range(n):                              for j_tile in ...:  # parallel
        for j in range(m):                     ->       for k_tile in ...:
            for k in range(p):                              B_packed = B[tile(k_tile), tile(j_tile)]
                C[i, j] += A[i, k] * B[k, j]                for i in range(0, n, height):
                                                                for j in tile(j_tile)[::width]:
                                                                    for k in tile(k_tile):
                                                                        C[i : i + height, j : j + width] += ...
"""

from __future__ import annotations

from collections.abc import Iterator

from polyc.hardware import Machine
from polyc.ir import Expr, Load, Var
from polyc.ir.traversal import children, free_vars, walk
from polyc.poly.analysis.legality import element_bytes
from polyc.poly.auto.rules.products import Product, panel_width, product_of
from polyc.poly.auto.rules.rows import iterator_of
from polyc.poly.auto.search import Candidate, Search, SearchScope, even_size, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import stride
from polyc.poly.model.scop import Access
from polyc.poly.plan import Plan, Step
from polyc.poly.steps import Collapse, Pack, Parallel, Reorder, Tile, Unroll, Vectorize
from polyc.poly.tree import Leaf, Nest, group

#: The share of the second cache for the block of columns, and of the first for the rows that stream past it.
_BLOCK_SHARE, _PANEL_SHARE = 0.5, 0.375

#: With no more rows than this many register tiles, a copy of the columns costs more than it saves. They are then read
#: in place, a few long rows at a time, which the prefetcher can follow.
_FEW_TILES, _STREAMED_ROWS = 3, 32

#: Each row of a register tile needs a pointer.
_MOST_ROWS = 10


def candidates(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """For a nest that is a product in the order of its register tile, with statements that touch its elements."""
    leaf = max(plan.tree.leaves, key=lambda each: len(each.levels))
    product = product_of(plan, leaf, scope)
    if product is None or list(product.order) != sorted(product.order):
        return
    if any(
        other.shared_depth(leaf) != len(other.levels) or len(other.levels) <= product.column
        for other in plan.tree.leaves
    ):
        return
    blocking = _Blocking(search, plan, leaf, product, scope)
    for shares, order, cut in blocking.layouts():
        yield f"register tiles, {shares}" + ("" if cut else ", whole sums"), blocking.build(shares, order, cut)


class _Blocking:
    """The tile sizes for one product on this machine, and the steps for each way to arrange the tiles."""

    def __init__(self, search: Search, plan: Plan, leaf: Leaf, product: Product, scope: SearchScope) -> None:
        self.search, self.plan, self.leaf, self.product, self.scope = search, plan, leaf, product, scope
        machine, self.statement = search.machine, product.statement
        self.size = element_bytes([plan.scop.statements[name] for name in plan.tree.positions])
        # Register tiles run near the peak, so a product may be over before a sleeping worker could join it.
        seconds = 2 * geometry(plan.scop, leaf).instances * machine.cores / machine.peak_flops(self.size)
        is_long = seconds > machine.wake_seconds / 4
        self.cores = machine.cores if is_long and search.could_use_threads(plan, scope) else 1
        self.column_var, self.row_var = (self._iterator(depth) for depth in (product.column, product.rows[-1]))
        self.panel = max((panel_width(access, self.column_var) for access in product.column_reads), default=0)
        self.height, self.vectors = _register_tile(machine, product, machine.lanes(self.size), self.panel)
        self.width = self.vectors * machine.lanes(self.size)
        first, second = machine.caches[0], machine.caches[min(1, len(machine.caches) - 1)]
        self.block_bytes = second.size * _BLOCK_SHARE / len(product.column_reads)
        # The length of a block's sums pays for loading and storing the accumulators, whatever their type.
        self.depth_limit = first.size * _PANEL_SHARE / (machine.register_tile[0] * 8 * max(len(product.row_reads), 1))
        is_small = product.size((*product.reductions, product.column)) * self.size <= self.block_bytes / 2
        has_few_rows = product.size(product.rows) <= _FEW_TILES * self.height
        self.packed_columns = [a for a in product.column_reads if not self._can_stay(a, is_small or has_few_rows)]
        if has_few_rows and not (is_small or self.panel or self.packed_columns):
            self.depth_limit = _STREAMED_ROWS
        #: The row loop that is cut into tiles: the outermost that has some length.
        self.row = next((depth for depth in product.rows if product.extents[depth] >= 4 * self.cores), product.rows[-1])

    def layouts(self) -> Iterator[tuple[str, str, bool]]:
        """What the threads share out; the order of the tile loops; and whether the sums are cut into tiles."""
        product, length = self.product, self.product.size(self.product.reductions)
        whole_fits = length * self.width * self.size <= self.block_bytes
        # Panels that were packed beforehand gain nothing from a cut, which costs two more passes over the results.
        cuts = [length > 1.5 * self.depth_limit and not (self.panel and whole_fits)]
        if cuts[0] and whole_fits and len(self.plan.tree.leaves) > 1:
            cuts.append(False)
        packs_rows = any(self._row_needs_copy(access) for access in product.row_reads)
        for cut in cuts:
            if self.cores > 1 and product.size(product.batch) >= self.cores:
                yield "batches on threads", "kj" if packs_rows and cut else "jki", cut
            if product.extents[product.column] >= self.cores * self.width or self.cores == 1:
                yield "by columns", "jki", cut
                if packs_rows and cut:
                    yield "by columns of one slab", "kj", cut
            if product.extents[self.row] >= self.cores:
                if self.cores > 1 or packs_rows or product.size(product.rows) > 8 * product.extents[product.column]:
                    yield "by rows", "ikj", cut

    def build(self, shares: str, order: str, cut: bool) -> Plan | None:
        product, leaf = self.product, self.leaf
        loops = {"i": self.row, "j": product.column, "k": next(d for d in product.reductions if product.extents[d] > 1)}
        sizes = self._sizes(shares, order, cut, loops)
        tiled = self.plan.attempt(Tile(tuple((reference(leaf, loops[role]), sizes[role]) for role in sizes)))
        if tiled is None:
            return None
        old, levels = {level.name for level in leaf.levels}, tiled.tree.leaf(leaf.statement).levels
        new = [f"{leaf.statement}.{level.name}" for level in levels if level.name not in old]
        names = dict(zip(sorted(sizes, key=loops.__getitem__), new))
        tiles = [names[role] for role in order if role in names]
        points = [reference(leaf, depth) for depth in product.order[len(product.batch) :]]
        wanted = [*(reference(leaf, depth) for depth in product.batch), *tiles, *points]
        is_in_order = wanted == [f"{leaf.statement}.{level.name}" for level in levels[self.scope.depth :]]
        row, column = reference(leaf, product.rows[-1]), reference(leaf, product.column)
        steps: list[Step] = [] if is_in_order else [Reorder(tuple(wanted))]
        steps += [
            Vectorize(column),
            *(Unroll(name, n) for name, n in ((column, self.vectors), (row, self.height)) if n > 1),
        ]
        plan = tiled.attempt(*steps)
        if plan is None:
            return None
        for step in self._packs(order, names):
            plan = plan.attempt(step) or plan
        if self.cores > 1:
            plan = plan.attempt(*self._threads(shares, names)) or plan
        return self._with_neighbours(plan)

    def _sizes(self, shares: str, order: str, cut: bool, loops: dict[str, int]) -> dict[str, int]:
        product, extents = self.product, self.product.extents
        length, sizes = product.size(product.reductions), {}
        if cut:
            inner = length / extents[loops["k"]]
            sizes["k"] = even_size(extents[loops["k"]], self.depth_limit / inner, 4 if inner == 1 else 1)
            length = sizes["k"] * inner
        shape = geometry(self.plan.scop, self.leaf)
        is_box = shape.instances >= 0.9 * shape.runs(self.scope.depth) * product.size(product.order)
        # Tiles of a triangle differ in size, so threads need several each to come out even.
        tasks = self.cores * (1 if is_box or self.cores == 1 else 4)
        columns = min(self.block_bytes / (length * self.size), 128 * self.width)
        sizes["j"] = even_size(extents[product.column], columns, self.width, tasks if "columns" in shares else 1)
        unit = self.height if self.row == product.rows[-1] else 1
        per_row = length * self.size * product.size([depth for depth in product.rows if depth > self.row])
        if order[0] == "i":
            in_cache = self.panel and product.extents[product.column] * length * self.size <= 2 * self.block_bytes
            most = (self.block_bytes / 2 if in_cache else 16 * self.block_bytes) / per_row
            sizes["i"] = even_size(extents[self.row], most, unit, tasks if shares == "by rows" else 1)
        elif "i" in order and any(self._row_needs_copy(access) for access in product.row_reads):
            sizes["i"] = even_size(extents[self.row], min(self.block_bytes / 4 / per_row, 8 * unit), unit)
        return sizes

    def _packs(self, order: str, names: dict[str, str]) -> Iterator[Step]:
        product = self.product

        def innermost(roles: str) -> str | None:
            return next((names[role] for role in reversed(order) if role in roles and role in names), None)

        def pack(access: Access, at: str | None, depth: int) -> Iterator[Step]:
            is_both = sum(a.buffer == access.buffer for a in self.statement.accesses) > 1
            if at:
                yield Pack(access.buffer.name, at, reference(self.leaf, depth) if is_both else None)

        for access in {access.buffer: access for access in self.packed_columns}.values():
            yield from pack(access, innermost("jk"), product.column)
        for access in {access.buffer: access for access in product.row_reads if self._row_needs_copy(access)}.values():
            yield from pack(access, innermost("ik"), product.rows[-1])

    def _threads(self, shares: str, names: dict[str, str]) -> list[Step]:
        if shares != "batches on threads":
            return [Parallel(names["i" if shares == "by rows" else "j"])]
        batch = [reference(self.leaf, depth) for depth in self.product.batch if self.product.extents[depth] > 1]
        return [*(Collapse(outer, inner) for outer, inner in zip(batch, batch[1:2])), Parallel(batch[0])]

    def _with_neighbours(self, plan: Plan) -> Plan:
        """Cutting the sums moves the statements around them into loops of their own, which are scheduled here."""
        leaf = plan.tree.leaf(self.leaf.statement)
        for depth in range(self.scope.depth, len(leaf.levels)):
            inside = [other for other in plan.tree.leaves if other.shared_depth(leaf) >= depth]
            threads = self.scope.threads and not any(level.loop.parallel for level in leaf.levels[:depth])
            for node in group(inside, depth):
                if isinstance(node, Nest) and leaf.statement not in node.statements:
                    plan = self.search.within(
                        plan, node.statements, SearchScope(depth, threads, tiled=depth > self.scope.depth)
                    )
        return plan

    def _can_stay(self, access: Access, is_little_used: bool) -> bool:
        """Can the register tile read this column operand where it is?"""
        step = stride(access.buffer, access.indices, self.column_var, self.plan.scop)
        in_panels = panel_width(access, self.column_var) > 0
        return step == 1 and self._is_bare(access, self.row_var) and (in_panels or is_little_used)

    def _row_needs_copy(self, access: Access) -> bool:
        """Rows are read in place if they are plain and contiguous, or used too few times to pay for a copy."""
        product = self.product
        step = stride(access.buffer, access.indices, self._iterator(product.reductions[-1]), self.plan.scop)
        return product.extents[product.column] > 2 * self.width and (
            step > 1 or not self._is_bare(access, self.column_var)
        )

    def _is_bare(self, access: Access, other: Var) -> bool:
        """Does the value meet the other operand as it is loaded, with no arithmetic of its own?"""
        load = Load(access.buffer, access.indices)
        users = (node for node in walk(self.statement.body) if isinstance(node, Expr) and load in children(node))
        return all(other in free_vars(user) for user in users)

    def _iterator(self, depth: int) -> Var:
        var = iterator_of(self.plan.scop, self.leaf, depth)
        assert var is not None
        return var


def _register_tile(machine: Machine, product: Product, lanes: int, panel: int) -> tuple[int, int]:
    """Rows and vectors: as many accumulators as leave registers for the operands."""
    vectors = panel // lanes if panel and panel % lanes == 0 and panel // lanes <= 4 else machine.register_tile[1]
    vectors = max(1, min(vectors, int(-(-product.extents[product.column] // lanes))))
    height = (machine.vector_registers - vectors * len(product.column_reads) - 2) // vectors
    return max(1, min(height, _MOST_ROWS, int(product.extents[product.rows[-1]]))), vectors
