"""Taking blocks from the heap, and moving arrays into them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container as Among
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from polyc.deferred import deferred
from polyc.frontend.python.arrays.externals import Changed, call_routine
from polyc.frontend.python.arrays.layouts import is_c_ordered
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.state.draft import Declare, Write
from polyc.frontend.python.state.heap import STATE
from polyc.frontend.python.state.values import Array, Complex, Masked, axis_vars, integer, leaves, map_leaves, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Buffer, DType, Expr, Load, NativeRoutine, Status, build
from polyc.ir.heap import MOVES_BLOCKS, UNBOUNDED, heap_buffer
from polyc.ir.traversal import rewrite

loader = deferred("polyc.backend.loader")

NO_MEMORY = "cannot allocate the memory for this array or container"


def _address(symbol: str) -> int:
    return loader.runtime_address(symbol)


def _routine(name: str, function: str, *effects: str) -> NativeRoutine:
    return NativeRoutine(f"heap.{name}", f"heap.{name}", effects, address=partial(_address, f"polyc_heap_{function}"))


ALLOCATE, MARK, SWEEP = (
    _routine("allocate", "resize"),
    _routine("mark", "mark"),
    _routine("sweep", "sweep", MOVES_BLOCKS),
)
GROW, REINDEX = _routine("grow", "grow", MOVES_BLOCKS), _routine("index", "index", MOVES_BLOCKS)


def call_heap(ws: Workspace, routine: NativeRoutine, *operands: Changed | Expr | int) -> Expr:
    """The result of a routine of the runtime, which is 0 if it finds no memory."""
    given = [x if isinstance(x, Changed) else integer(x) for x in (Changed(Array.of(STATE), is_read=True), *operands)]
    (result,) = call_routine(ws, routine, given, [INDEX], cycles=100)
    ws.check(build.ne(result.expr, 0), Status.MEMORY, NO_MEMORY)
    return result.expr


def block(ws: Workspace, count: Expr, size: int, holds_handles: bool = False) -> Expr:
    """The handle of a new block for `count` items of `size` bytes. One that holds handles starts as zeros."""
    handle = ws.let("block", call_heap(ws, ALLOCATE, 0, count, size, int(holds_handles)))
    ws.heap.taken.add(handle)
    return handle


def new_array(ws: Workspace, dtype: DType, shape: Sequence[Expr]) -> Array:
    """On the heap, with unspecified contents."""
    if len(shape) > 1:  # The product of the extents may not fit in an integer.
        volume = build.const(1.0, DType.FLOAT64)
        for extent in shape:
            volume *= build.cast(extent, DType.FLOAT64)
        ws.check(build.lt(volume, float(UNBOUNDED.value)), Status.MEMORY, NO_MEMORY)
    buffer = heap_buffer(f"heap.{dtype}.{len(shape)}d", dtype, len(shape))
    offsets = (axis * build.product(shape[number + 1 :]) for number, axis in enumerate(axis_vars(len(shape))))
    return Array(tuple(shape), buffer[(block(ws, build.product(shape), dtype.size), *offsets)])


def born(ws: Workspace, value: Any, first_local: int) -> Any:
    """The value of the expression just run, with its new arrays on the heap if they are known to need that.

    No other name can refer to such an array yet, so the move keeps Python's aliasing.
    """
    if len(ws.locals) == first_local or not isinstance(value, Array | Masked | Complex | tuple):
        return value

    def newborn(value: Any) -> list[Buffer]:
        return [buffer for buffer in buffers_in(value) if ws.locals.get(buffer, -1) >= first_local]

    heap = ws.heap
    new = [buffer for buffer in newborn(value) if buffer not in heap.births]
    if not new:
        return value
    heap.births.update(dict.fromkeys(new, site := heap.site))
    if site not in heap.lessons:
        return value
    value = compressed(ws, value, for_good=True)
    return moved(ws, value, [buffer for buffer in newborn(value) if heap.births.get(buffer) == site])


def escape(ws: Workspace, buffers: Sequence[Buffer]) -> None:
    """These local arrays must outlive their scope. Starts over, unless nothing is known of where they were made."""
    ws.heap.lessons.learn(*map(ws.heap.births.get, buffers))


def buffers_in(value: Any) -> list[Buffer]:
    """Once for each view."""
    found = (part.values if isinstance(part, Masked) else part for part in leaves((), value).values())
    return [buffer for part in found if isinstance(part, Array) for buffer in part.buffers]


def moved(ws: Workspace, value: Any, buffers: Among[Buffer]) -> Any:
    """The value, with copies on the heap in place of these buffers. Of one with a single view, only that is kept."""
    views = Counter(buffer for buffer in buffers_in(value) if buffer in buffers)
    copies: dict[Buffer, Array] = {}

    def redirected(node: Any) -> Expr | None:
        if not isinstance(node, Load) or node.buffer not in views:
            return None
        if node.buffer not in copies:
            copies[node.buffer] = copy_to_heap(ws, Array.of(node.buffer))
        return copies[node.buffer].at(node.indices)

    def move(_: Any, part: Any) -> Any:
        if not isinstance(part, Array):
            return part
        if isinstance(part.element, Load) and views[part.element.buffer] == 1:
            return copy_to_heap(ws, part)
        return replace(part, element=rewrite(part.element, redirected))

    return map_leaves((), value, move)


def copy_to_heap(ws: Workspace, array: Array) -> Array:
    last = ws.items[-1] if ws.items else None
    for item in ws.items:
        if isinstance(item, Write) and item.doubt and item.target.buffer in array.buffers:
            refuse(item.doubt)
    copy = new_array(ws, array.dtype, array.shape)
    assert isinstance(copy.element, Load)
    if not (isinstance(last, Declare) and [last.buffer] == array.buffers):
        ws.write(copy.element, array.element, array.shape)
    return replace(array, element=copy.element, c_order=is_c_ordered(array), is_dense=False)
