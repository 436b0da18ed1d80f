"""The last pass over innermost loops: sliding windows, then transposed blocks."""

from __future__ import annotations

from dataclasses import replace

from polyc.ir import Body, For, If, Load, Store, VectorLoad, VectorStore, build
from polyc.ir.traversal import walk
from polyc.vector.bounds import ceiling, has_pure_bounds, runs
from polyc.vector.effects import Access
from polyc.vector.emitter import Emitter
from polyc.vector.places import Place
from polyc.vector.staging import in_blocks
from polyc.vector.traces import Registers, as_statements, is_straight, trace
from polyc.vector.windows import slide


def with_values_in_registers(out: Emitter, loop: For) -> Body:
    """`loop` is innermost and has no permissions left."""
    if not (has_pure_bounds(loop) and _is_promising(loop) and is_straight(loop)):
        return (loop,)
    registers = Registers(out)
    window = slide(loop, trace(loop.body, registers), registers, out.machine.vector_registers // 4)
    single = replace(loop, body=as_statements(window.steps, loop.location))
    blocked = in_blocks(out, loop, window.steps, registers) if abs(loop.step) == 1 else None
    if not (window.prologue or blocked):
        return (loop,)
    loops: Body = (single,)
    if blocked:
        blocks, middle = blocked
        loops = blocks if middle == loop.stop else (*blocks, replace(single, start=middle))
    safe = build.all_of(sorted(window.conditions, key=repr))
    fast = registers.around((*window.prologue, *loops), loop.location)
    return (If(runs(loop) & safe, fast, () if safe == build.TRUE else (loop,), loop.location),)


def _is_promising(loop: For) -> bool:
    """A quick look for a strided vector, or for a load of what the iteration before has touched."""
    longest = ceiling((loop.stop - loop.start) * (1 if loop.step > 0 else -1))
    if longest is not None and longest <= abs(loop.step):
        return False
    found = [(node, Place.of(node)) for node in walk(loop.body) if isinstance(node, Access) and node.indices]
    places = {place for _, place in found if place.exact}
    stored = {place for node, place in found if isinstance(node, Store | VectorStore)}
    for node, place in found:
        if place.exact and place.is_strided:
            return True
        if place.exact and isinstance(node, Load | VectorLoad):
            following = place.later(loop, 1)
            if following in (stored if following == place else places):
                return True
    return False
