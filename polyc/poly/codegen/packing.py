"""The copies that `pack` asks for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import islpy as isl

from polyc.ir import Allocate, Body, Buffer, Const, Expr, For, Load, Store, Var, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import find, free_vars, substitute
from polyc.poly import sets
from polyc.poly.analysis.packing import Operand
from polyc.poly.codegen.insertion_point import InsertionPoint
from polyc.poly.codegen.scanning import bounding_box, guarded, named, range_of
from polyc.poly.model.control import is_affine
from polyc.poly.model.scop import is_private_axis, label_of, redirect, subscript_vars
from polyc.poly.tree import Leaf


@dataclass(frozen=True)
class Panel:
    """An operand's copy: `fill` makes it, and the statement reads `load` in place of the operand."""

    operand: Operand
    load: Load
    fill: Body


def pack_operand(insertion: InsertionPoint, operand: Operand, stem: str, blocks: dict[int, int]) -> Panel | None:
    """Lay an operand out in the order that the inner loops read it.

    `blocks` gives the iterations that run at once in each lock-step loop, by depth. For a block of B along j, the
    layout is [⌊j / B⌋, other counters..., j mod B], so that a register tile reads one contiguous stream.
    """
    placement = insertion.placements[operand.leaf.statement]
    value = substitute(operand.value, placement.solution)
    inner = placement.counters[insertion.depth :]
    counters = [counter for counter in inner if counter in free_vars(value)]
    points = sets.project(placement.image, (counter for counter in inner if counter not in counters)).coalesce()
    if (points & insertion.context).is_empty():
        return None
    contiguous = min(counters, key=lambda counter: _stride(value, counter), default=None)
    blocked = [
        (depth, counter) for depth, counter in enumerate(placement.counters) if depth in blocks and counter in counters
    ]
    if blocked and not operand.leaf.levels[blocked[-1][0]].loop.vector and contiguous != blocked[-1][1]:
        blocked = []  # Rows are broadcast one element at a time, so transposing them would gain nothing.
    if not blocked:
        box = bounding_box(points, counters, insertion.context)
        copy = insertion.buffer(stem, value.dtype, [size for _, size in box])
        load = copy[tuple(counter - offset for counter, (offset, _) in zip(counters, box))]
        store = Store(copy, load.indices, value, placement.statement.location)
        return Panel(
            operand, load, insertion.copy_nest(points, counters, store, value.dtype, size=build.product(copy.shape))
        )
    depth, column = blocked[-1]
    width, panel, rest = blocks[depth], Var("#panel"), [counter for counter in counters if counter != column]
    in_panels = points & sets.where(build.le(width * panel, column), build.lt(column, width * panel + width))
    box = bounding_box(sets.shadow(in_panels, [column]), [panel, *rest], insertion.context)
    copy = insertion.buffer(stem, value.dtype, [*(size for _, size in box), build.const(width)])
    load = copy[(*(x - offset for x, (offset, _) in zip((column // width, *rest), box)), column % width)]
    store = Store(copy, load.indices, value, placement.statement.location)
    order = [*rest, column] if contiguous == column else [column, *rest]
    fill = insertion.copy_nest(points, order, store, value.dtype, column, build.product(copy.shape))
    return Panel(operand, load, _padding(insertion, copy, points, column, rest, box[0][0]) + fill)


def _stride(value: Expr, counter: Var) -> float:
    """The largest step through memory that the value's loads take along a counter."""
    steps = [0.0]
    for load in find(value, Load):
        for position, stride in zip(load.indices, build.strides(load.buffer)):
            if counter in free_vars(position):
                size = abs(stride.value) if isinstance(stride, Const) else 1e6
                steps.append(abs(linear(position).terms.get(counter, 1)) * size)
    return max(steps)


def _padding(
    insertion: InsertionPoint, copy: Buffer, points: isl.Set, column: Var, rest: Sequence[Var], first_panel: Expr
) -> Body:
    """Zero the partly filled panels: a register tile computes on all their lanes, and drops the surplus."""
    extent = range_of(column, [sets.shadow(points, rest)], insertion.context)
    assert extent is not None
    width, counters = copy.shape[-1], [Var(f"#zero{axis}") for axis in range(1, len(copy.shape))]
    fills: Body = ()
    for edge in (extent.first, extent.stop):
        body: Body = (Store(copy, (edge // width - first_panel, *counters), build.const(0, copy.dtype)),)
        for counter, size in reversed(list(zip(counters, copy.shape[1:]))):
            lanes = (
                insertion.machine.lanes(copy.dtype.size) if counter == counters[-1] and not insertion.lock_step else 1
            )
            body = (named(For(counter, build.ZERO, size, body, lanes=lanes), "zero", insertion.names),)
        panel = edge // width - first_panel
        fills += guarded(build.ne(edge % width, 0) & build.le(0, panel) & build.lt(panel, copy.shape[0]), body)
    return fills


def pack_cells(
    insertion: InsertionPoint, buffer: Buffer, leaves: Sequence[Leaf], body: Body, packed: Sequence[Operand]
) -> Body:
    """Run `body` on a dense copy of the cells that it may touch, and copy back those that it may write.

    The operands that outer loops have `packed` are read from their own copies.
    """
    served = {(operand.leaf.statement, operand.value) for operand in packed}
    accesses = [
        (placement, access)
        for placement, access in insertion.accesses(leaves, buffer)
        if access.writes or (placement.statement.name, Load(access.buffer, access.indices)) not in served
    ]
    if not accesses:
        return body
    subscripts = subscript_vars(len(buffer.shape))
    # The temporaries of a parent plan count as arguments here, but their private axes have no size yet.
    axes = zip(subscripts, buffer.shape) if buffer not in insertion.scop.temporaries else ()
    sized = [(var, extent) for var, extent in axes if not is_private_axis(extent)]
    bounds = [build.le(0, var) for var, _ in sized]
    bounds += [build.lt(var, extent) for var, extent in sized if is_affine(extent, ())]
    cells = insertion.cells(accesses) & sets.where(*bounds)
    written = insertion.cells(pair for pair in accesses if pair[1].writes) & sets.where(*bounds)
    box = bounding_box(cells, subscripts, insertion.context)
    copy = insertion.buffer(f"{label_of(buffer)}_packed", buffer.dtype, [size for _, size in box])

    def inside(indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(position - offset for position, (offset, _) in zip(indices, box))

    copy_in = insertion.copy_nest(cells, subscripts, Store(copy, inside(subscripts), buffer[subscripts]), buffer.dtype)
    copy_out = insertion.copy_nest(
        written, subscripts, Store(buffer, subscripts, copy[inside(subscripts)]), buffer.dtype
    )
    return (Allocate(copy, (*copy_in, *redirect(body, buffer, copy, inside), *copy_out)),)
