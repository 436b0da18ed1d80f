"""Register tiles for any statement of the form `C[b, i, j] = C[b, i, j] ⊕ f(A[b, i, k], B[b, k, j])`.

The loops are told apart by the accesses alone: *reductions* do not move the output, the *column* moves it least,
*rows* leave an operand of the column where it is, and the rest are *batch* loops.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from polyc.hardware import Machine
from polyc.ir import Const, Expr, Load, Op, Store, Var
from polyc.ir.traversal import children, free_vars, walk
from polyc.poly.auto.rows import iterator_of
from polyc.poly.auto.search import Candidate, Room, Search, even_size, heaviest, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import stride
from polyc.poly.legality import element_bytes
from polyc.poly.model import Access, Model, Statement
from polyc.poly.plan import Plan, Step
from polyc.poly.reductions import accumulation_of
from polyc.poly.steps import Collapse, Pack, Parallel, Reorder, Tile, Unroll, Vectorize
from polyc.poly.tree import Leaf, Nest, group

#: The share of the second cache for the packed block of columns, and of the first for the rows that stream past it.
_BLOCK_SHARE, _PANEL_SHARE = 0.5, 0.375


@dataclass(frozen=True)
class Product:
    """The depths of the loops by role, and their extents. The last of the `rows` is unrolled."""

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


def product_of(plan: Plan, leaf: Leaf, room: Room) -> Product | None:
    model, statement = plan.model, plan.model.statements[leaf.statement]
    depths = range(room.depth, len(leaf.levels))
    if (
        not room.lanes
        or len(depths) < 3
        or not isinstance(statement.body, Store)
        or not accumulation_of(statement.body)
    ):
        return None
    found = {depth: iterator_of(model, leaf, depth) for depth in depths}
    iterators = {depth: var for depth, var in found.items() if var}
    (write,) = (access for access in statement.accesses if access.writes)
    if len(set(iterators.values())) < len(depths) or not write.exact:
        return None
    extents = {depth: geometry(model, leaf).extent(room.depth, depth) for depth in depths}
    outputs = [depth for depth in depths if _moves(write, iterators[depth])]
    reductions = [depth for depth in depths if depth not in outputs]
    reads = [a for a in statement.accesses if a.indices != write.indices or a.buffer != write.buffer]
    reads = [access for access in reads if any(_moves(access, iterators[depth]) for depth in reductions)]

    def column_rank(depth: int) -> tuple[bool, bool, float]:
        in_panels = any(_panel_width(access, iterators[depth]) for access in reads)
        return extents[depth] < 4, not in_panels, _output_stride(model, statement, write, iterators[depth])

    for column in sorted(outputs, key=column_rank)[:2]:
        column_reads = tuple(access for access in reads if _moves(access, iterators[column]))
        shared = [a for a in column_reads if sum(extents[d] > 1 and not _moves(a, iterators[d]) for d in outputs)]
        rows = [d for d in outputs if d != column and shared and not any(_moves(a, iterators[d]) for a in shared)]
        if extents[column] < 2 or prod(extents[d] for d in rows) < 2 or prod(extents[d] for d in reductions) < 2:
            continue
        rows.sort(
            key=lambda depth: (
                extents[depth] > 1,
                extents[depth] >= 4,
                -_output_stride(model, statement, write, iterators[depth]),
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
                    -sum(stride(a.buffer, a.indices, iterators[d], model) for a in row_reads),
                )
            )
        batch = tuple(depth for depth in outputs if depth != column and depth not in rows)
        return Product(batch, tuple(rows), column, tuple(reductions), extents, row_reads, tuple(shared))
    return None


def is_large(search: Search, plan: Plan, room: Room) -> bool:
    """Is a register tile so surely best that other schedules need not be tried?"""
    leaf = heaviest(plan)
    product = product_of(plan, leaf, room)
    lanes = search.machine.lanes(element_bytes([plan.model.statements[leaf.statement]]))
    return (
        product is not None
        and product.extents[product.column] >= lanes
        and product.size(product.rows) >= 4
        and product.size(product.reductions) >= 4
    )


def candidates(search: Search, plan: Plan, room: Room) -> Iterator[Candidate]:
    """For a nest that is a product in the order of its register tile, with statements that touch its elements."""
    leaf = max(plan.tree.leaves, key=lambda each: len(each.levels))
    product = product_of(plan, leaf, room)
    if product is None or list(product.order) != sorted(product.order):
        return
    if any(
        other.shared_depth(leaf) != len(other.levels) or len(other.levels) <= product.column
        for other in plan.tree.leaves
    ):
        return
    blocking = _Blocking(search, plan, leaf, product, room)
    for shares, order, cut in blocking.layouts():
        yield f"register tiles, {shares}" + ("" if cut else ", whole sums"), blocking.build(shares, order, cut)


class _Blocking:
    """The tile sizes for one product on this machine, and the steps for each way to arrange the tiles."""

    def __init__(self, search: Search, plan: Plan, leaf: Leaf, product: Product, room: Room) -> None:
        self.search, self.plan, self.leaf, self.product, self.room = search, plan, leaf, product, room
        machine, self.statement = search.machine, plan.model.statements[leaf.statement]
        self.size = element_bytes([plan.model.statements[name] for name in plan.tree.positions])
        self.cores = machine.cores if search.could_use_threads(plan, room) else 1
        self.column_var, self.row_var = (self._iterator(depth) for depth in (product.column, product.rows[-1]))
        self.panel = max((_panel_width(access, self.column_var) for access in product.column_reads), default=0)
        self.height, self.vectors = _register_tile(machine, product, machine.lanes(self.size), self.panel)
        self.width = self.vectors * machine.lanes(self.size)
        self.depth_limit = (
            machine.caches[0].size
            * _PANEL_SHARE
            / (machine.register_tile[0] * self.size * max(len(product.row_reads), 1))
        )
        self.block_bytes = (
            machine.caches[min(1, len(machine.caches) - 1)].size * _BLOCK_SHARE / len(product.column_reads)
        )
        #: The row loop that is cut into tiles: the outermost that has some length.
        self.row = next((depth for depth in product.rows if product.extents[depth] >= 4 * self.cores), product.rows[-1])

    def layouts(self) -> Iterator[tuple[str, str, bool]]:
        """What the threads share out; the order of the tile loops; and whether the sums are cut into tiles."""
        product, length = self.product, self.product.size(self.product.reductions)
        whole_fits = length * self.width * self.size <= self.block_bytes
        cuts = (
            [False]
            if length <= 1.5 * self.depth_limit
            else [True, False]
            if whole_fits and len(self.plan.tree.leaves) > 1
            else [True]
        )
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
        is_in_order = wanted == [f"{leaf.statement}.{level.name}" for level in levels[self.room.depth :]]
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
        shape = geometry(self.plan.model, self.leaf)
        is_box = shape.instances >= 0.9 * shape.runs(self.room.depth) * product.size(product.order)
        # Tiles of a triangle differ in size, so threads need several each to come out even.
        tasks = self.cores * (1 if is_box or self.cores == 1 else 4)
        columns = min(self.block_bytes / (length * self.size), 64 * self.width)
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
        product, model = self.product, self.plan.model

        def innermost(roles: str) -> str | None:
            return next((names[role] for role in reversed(order) if role in roles and role in names), None)

        def pack(access: Access, at: str | None, depth: int) -> Iterator[Step]:
            is_both = sum(a.buffer == access.buffer for a in self.statement.accesses) > 1
            if at:
                yield Pack(access.buffer.name, at, reference(self.leaf, depth) if is_both else None)

        block = product.size(product.reductions) * product.extents[product.column] * self.size
        for access in {access.buffer: access for access in product.column_reads}.values():
            contiguous = stride(access.buffer, access.indices, self.column_var, model) == 1 and self._is_bare(
                access, self.row_var
            )
            reused = product.size(product.rows) > 3 * self.height and block > self.search.machine.caches[0].size
            if not (contiguous and (_panel_width(access, self.column_var) or not reused)):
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
        for depth in range(self.room.depth, len(leaf.levels)):
            inside = [other for other in plan.tree.leaves if other.shared_depth(leaf) >= depth]
            threads = self.room.threads and not any(level.loop.parallel for level in leaf.levels[:depth])
            for node in group(inside, depth):
                if isinstance(node, Nest) and leaf.statement not in node.statements:
                    plan = self.search.within(
                        plan, node.statements, Room(depth, threads, tiled=depth > self.room.depth)
                    )
        return plan

    def _row_needs_copy(self, access: Access) -> bool:
        """Rows are read in place if they are plain and contiguous, or used too few times to pay for a copy."""
        product = self.product
        step = stride(access.buffer, access.indices, self._iterator(product.reductions[-1]), self.plan.model)
        return product.extents[product.column] > 2 * self.width and (
            step > 1 or not self._is_bare(access, self.column_var)
        )

    def _is_bare(self, access: Access, other: Var) -> bool:
        """Does the value meet the other operand as it is loaded, with no arithmetic of its own?"""
        load = Load(access.buffer, access.indices)
        users = (node for node in walk(self.statement.body) if isinstance(node, Expr) and load in children(node))
        return all(other in free_vars(user) for user in users)

    def _iterator(self, depth: int) -> Var:
        var = iterator_of(self.plan.model, self.leaf, depth)
        assert var is not None
        return var


def _register_tile(machine: Machine, product: Product, lanes: int, panel: int) -> tuple[int, int]:
    """Rows and vectors: as many accumulators as leave registers for the operands, in even blocks."""
    vectors = panel // lanes if panel and panel % lanes == 0 and panel // lanes <= 4 else machine.register_tile[1]
    vectors = max(1, min(vectors, int(-(-product.extents[product.column] // lanes))))
    height = (machine.vector_registers - vectors * len(product.column_reads) - 2) // vectors
    rows = product.extents[product.rows[-1]]
    height = max(1, min(height, 12))
    return (even_size(rows, height) if rows < 8 * height else height), vectors


def _moves(access: Access, var: Var) -> bool:
    return var in free_vars(access.indices)


def _panel_width(access: Access, var: Var) -> int:
    """B, if the last subscript is `var mod B`."""
    last = access.indices[-1] if access.indices else None
    is_panel = isinstance(last, Op) and last.name == "mod" and last.args[0] == var and isinstance(last.args[1], Const)
    return int(last.args[1].value) if is_panel else 0  # type: ignore[union-attr]


def _output_stride(model: Model, statement: Statement, write: Access, var: Var) -> float:
    """The stride of the result along a loop. A scalar accumulator has none: that of the array it goes to counts."""
    if write.buffer in model.temporaries:
        for other in model.statements.values():
            if other.rank > statement.rank and write.buffer.name in other.touched and var in other.iterators:
                for access in other.accesses:
                    if access.writes and access.buffer != write.buffer and _moves(access, var):
                        return stride(access.buffer, access.indices, var, model)
    return stride(write.buffer, write.indices, var, model)
