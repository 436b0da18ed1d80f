"""Showing the other passes what a recursive call does: all that its procedure does to the buffers from outside."""

from __future__ import annotations

from collections.abc import Container

from polyc.frontend.forms import Header
from polyc.frontend.python.arrays.externals import unknown
from polyc.frontend.python.state.draft import Call, Item, Items, Part, Place, Procedure, Write, Written, places
from polyc.frontend.python.state.values import axis_vars
from polyc.graph.shapes import as_tuple
from polyc.ir import INDEX, Buffer, Const
from polyc.ir.procedures import Reentry
from polyc.ir.traversal import find


def declare_accesses(items: Items, local: Container[Buffer], headers: Container[Buffer]) -> None:
    """Change the draft in place. Outer procedures come first, since an inner one may call them."""
    for procedure in [place.item for place in places(items) if isinstance(place.item, Procedure)]:
        everything = places(items)
        (own,) = (place for place in everything if place.item is procedure)
        inside = everything[own.position : own.end + 1]
        outside = set(_buffers(everything[: own.position] + everything[own.end + 1 :]))
        shared = [x for x in _buffers(inside) if x.name[0] != "@" and (x in outside or x not in local)]
        written = {place.item.target.buffer for place in inside if isinstance(place.item, Write)}
        written |= {x.element.buffer for place in inside for x in _parts(place.item) if x.writes}
        for place in reversed(inside):
            if isinstance(call := place.item, Call) and called_by(call) == procedure.label:
                call.operands = tuple(Part(x[axis_vars(len(x.shape))], x.shape, True, x in written) for x in shared)
                notes = [_written(call, buffer, buffer in headers) for buffer in shared if buffer in written]
                place.siblings[place.index + 1 : place.index + 1] = notes


def called_by(item: Item) -> str | None:
    """The label of the procedure that the item calls."""
    return item.routine.label if isinstance(item, Call) and isinstance(item.routine, Reentry) else None


def _parts(item: Item) -> list[Part]:
    return [x for x in (*item.operands, *item.results) if isinstance(x, Part)] if isinstance(item, Call) else []


def _buffers(among: list[Place]) -> list[Buffer]:
    items = [place.item for place in among]
    return find(tuple(x for item in items for name in item.expressions for x in as_tuple(getattr(item, name))), Buffer)


def _written(call: Call, buffer: Buffer, is_header: bool) -> Written:
    """Any element may have changed. For headers, that is each word of any one."""
    if is_header:
        return Written(call.location, buffer[(unknown(INDEX), *axis_vars(1))], unknown(INDEX), (Const(len(Header)),))
    return Written(call.location, buffer[(unknown(INDEX),) * len(buffer.shape)], unknown(buffer.dtype))
