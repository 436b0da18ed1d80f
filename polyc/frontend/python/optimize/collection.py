"""Freeing the blocks that a loop has done with.

    for t in range(steps):               for t in range(steps):
        x = heap.allocate(...)     ->        if heap.state[0] < 0:
                                                 heap.mark(each handle that is still to be used)
                                                 heap.sweep()
                                             x = heap.allocate(...)

Only a loop that takes new blocks collects, so one that only reads or writes them is free to run in parallel.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from polyc.frontend.python.heap.blocks import ALLOCATE, MARK, SWEEP
from polyc.frontend.python.state.draft import (
    Branch,
    Call,
    Items,
    Loop,
    Name,
    Part,
    Place,
    Repeat,
    Write,
    places,
)
from polyc.frontend.python.state.hazards import loops_between
from polyc.frontend.python.state.heap import STATE, Heap
from polyc.frontend.python.state.values import axis_vars
from polyc.graph.shapes import as_tuple
from polyc.ir import INDEX, Buffer, Const, Expr, Load, Op, Select, Var, build
from polyc.ir.traversal import walk


def collect_garbage(heap: Heap, items: Items) -> None:
    """Change the draft in place. It must be final otherwise, since this goes by where each value is last used."""
    everything = places(items)
    allocations = [place for place in everything if isinstance(place.item, Call) and place.item.routine is ALLOCATE]
    loops = dict.fromkeys(filter(None, map(_innermost_loop, allocations)))
    if not loops:
        return
    spans = _spans(everything, _holders(heap, everything, allocations))
    state = Part(STATE[axis_vars(1)], STATE.shape, True, True)
    for place in loops:
        loop = place.item
        assert isinstance(loop, Loop | Repeat)
        roots = [holder for holder, (first, last) in spans.items() if first < place.position <= last]
        roots += [x for x, (first, last) in spans.items() if place.position < first <= place.end < last]
        calls = [(MARK, (state, root)) for root in roots] + [(SWEEP, (state,))]
        body: Items = [Call(loop.location, routine, operands, (), Const(1), None) for routine, operands in calls]
        loop.body.insert(0, Branch(loop.location, build.lt(STATE[0], 0), body))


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


def _spans(everything: list[Place], holders: set[Expr]) -> dict[Expr, tuple[int, int]]:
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
