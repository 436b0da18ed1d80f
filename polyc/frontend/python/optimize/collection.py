"""Freeing the blocks that a loop has done with.

    for t in range(steps):               for t in range(steps):
        x = heap.allocate(...)     ->        if heap.state[0] < 0:
                                                 heap.mark(each handle that is still to be used)
                                                 heap.sweep()
                                             x = heap.allocate(...)

Only a loop that takes new blocks collects, so one that only reads or writes them is free to run in parallel.

A procedure collects as a loop does. Around each of its calls, the caller's handles are kept on a stack.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from polyc.frontend.python.heap.blocks import ALLOCATE, MARK, NO_MEMORY, SWEEP
from polyc.frontend.python.optimize.procedures import called_by
from polyc.frontend.python.state.draft import (
    Branch,
    Call,
    Item,
    Items,
    Loop,
    Name,
    Part,
    Place,
    Procedure,
    Repeat,
    Require,
    Write,
    places,
)
from polyc.frontend.python.state.hazards import loops_between
from polyc.frontend.python.state.heap import STATE, Heap
from polyc.frontend.python.state.values import axis_vars
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.shapes import as_tuple
from polyc.ir import INDEX, Buffer, Const, Expr, Fault, Load, Op, Select, Status, Var, build
from polyc.ir.heap import heap_buffer
from polyc.ir.traversal import walk

_STATE = Part(STATE[axis_vars(1)], STATE.shape, True, True)
_CALLERS = heap_buffer("heap.callers", INDEX, 1)

_Spans = dict[Expr, tuple[int, int]]


def collect_garbage(ws: Workspace, items: Items) -> list[Buffer]:
    """Change the draft in place. It must be final otherwise, since this goes by where each value is last used.

    Returns the local buffers that it adds.
    """
    everything, heap = places(items), ws.heap
    allocations = [place for place in everything if isinstance(place.item, Call) and place.item.routine is ALLOCATE]
    loops = dict.fromkeys(filter(None, map(_innermost_loop, allocations)))
    if not loops:
        return []
    spans = _spans(everything, _holders(heap, everything, allocations))
    cells = _keep_callers(ws, items, everything, allocations, spans)
    for place in loops:
        loop = place.item
        assert isinstance(loop, Loop | Repeat)
        roots = [holder for holder, (first, last) in spans.items() if first < place.position <= last]
        roots += [x for x, (first, last) in spans.items() if place.position < first <= place.end < last]
        calls = [(MARK, (_STATE, root)) for root in roots + [cell[()] for cell in cells[:1]]] + [(SWEEP, (_STATE,))]
        body: Items = [Call(loop.location, routine, operands, (), Const(1), None) for routine, operands in calls]
        loop.body.insert(0, Branch(loop.location, build.lt(STATE[0], 0), body))
    return cells


def _keep_callers(
    ws: Workspace, items: Items, everything: list[Place], allocations: list[Place], spans: _Spans
) -> list[Buffer]:
    """Push the handles that outlast each recursive call. Returns the stack's cells: first its handle."""
    procedures = {place.item.label: place for place in everything if isinstance(place.item, Procedure)}
    cells: list[Buffer] = []
    for place in reversed(everything):
        if (label := called_by(place.item)) is None:
            continue
        own = procedures[label]
        loops = [loop for loop in loops_between(own, place) if loop is not own]
        kept = [
            holder
            for holder, (first, last) in spans.items()
            if own.position < first < place.position < last
            or any(loop.position < first <= loop.end < last for loop in loops)
        ]
        if not kept or not any(_may_run(own, other, everything, procedures) for other in allocations):
            continue
        cells = cells or [ws.buffer(stem, INDEX) for stem in ("callers", "capacity", "top")]
        place.siblings[place.index : place.index + 1] = _with_pushed(place.item, kept, *(cell[()] for cell in cells))
    items[:0] = [Write(ws.location, cell[()], build.ZERO) for cell in cells]
    return cells


def _with_pushed(call: Item, handles: list[Expr], stack: Load, capacity: Load, top: Load) -> Items:
    """What is popped stays marked until it is overwritten, which keeps no more than the deepest call has needed."""
    location, count = call.location, len(handles)
    operands = (_STATE, stack, capacity, Const(INDEX.size), build.ONE)
    growth: Items = [
        Write(location, capacity, 2 * (top + count)),
        Call(location, ALLOCATE, operands, (Part(stack, (), False, True),), Const(100), None),
        Require(location, build.ne(stack, 0), Fault(Status.MEMORY, NO_MEMORY, location)),
    ]
    return [
        Branch(location, build.lt(capacity, top + count), growth),
        *(Write(location, _CALLERS[stack, top + number], handle) for number, handle in enumerate(handles)),
        Write(location, top, top + count),
        call,
        Write(location, top, top - count),
    ]


def _may_run(procedure: Place, place: Place, everything: list[Place], procedures: dict[str, Place]) -> bool:
    """Does a call of the procedure reach this place, perhaps by calling one around it?"""
    labels = filter(None, (called_by(x.item) for x in everything[procedure.position : procedure.end + 1]))
    outer = {procedures[label] for label in labels if procedures[label].position < procedure.position}
    is_inside = procedure.position < place.position <= procedure.end
    return is_inside or any(_may_run(each, place, everything, procedures) for each in outer)


def _innermost_loop(place: Place) -> Place | None:
    while place.parent is not None:
        place = place.parent
        if isinstance(place.item, Loop | Repeat):
            return place
    return None


def _holders(heap: Heap, everything: list[Place], allocations: list[Place]) -> set[Expr]:
    """The named values and scalar variables that may be handles. The collector passes over any that is not."""
    found: list[Expr] = [x.element for place in allocations for x in place.item.results]  # type: ignore[attr-defined]
    copies: dict[Expr, list[Expr]] = defaultdict(list)
    for place in everything:
        match place.item:
            case Name(var=holder, value=value) | Write(target=Load(indices=()) as holder, value=value):
                for source in _sources(value) if holder.dtype is INDEX else ():
                    copies[source].append(holder)
                    if isinstance(source, Load) and source.buffer in heap.linking:
                        found.append(holder)
    for each in found:
        found += copies.pop(each, ())
    return set(found)


def _sources(value: Expr) -> Iterator[Expr]:
    """The expressions of which one gives the value."""
    if isinstance(value, Select):
        yield from (*_sources(value.then), *_sources(value.otherwise))
    elif isinstance(value, Op) and value.name == "where":
        yield from (*_sources(value.args[1]), *_sources(value.args[2]))
    else:
        yield value


def _spans(everything: list[Place], holders: set[Expr]) -> _Spans:
    """The positions of the first mention of each, and of the last that may run after it."""
    first: dict[Expr, Place] = {}
    last: dict[Expr, int] = {}
    for place in everything:
        item = place.item
        trees = [tree for name in item.expressions for tree in as_tuple(getattr(item, name))]
        for node in walk((*trees, *([item.var] if isinstance(item, Name) else []))):
            holder = Load(node) if isinstance(node, Buffer) else node
            if isinstance(holder, Var | Load) and holder in holders:
                repeating = loops_between(first.setdefault(holder, place), place)
                last[holder] = max(last.get(holder, 0), repeating[-1].end if repeating else place.position)
    return {holder: (place.position, last[holder]) for holder, place in first.items()}
