"""The last pass over innermost loops: sliding windows, then transposed blocks."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from polyc.ir import Body, For, If, Load, Store, VectorLoad, VectorStore, build
from polyc.ir.algebra import Linear
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import walk
from polyc.vector.analysis.effects import Access
from polyc.vector.analysis.loops import has_pure_bounds, runs
from polyc.vector.analysis.places import Place
from polyc.vector.emitter import Emitter
from polyc.vector.registers.staging import in_blocks
from polyc.vector.registers.traces import Registers, as_statements, is_straight, trace
from polyc.vector.registers.windows import slide

#: A loop that never has more iterations than this is a fringe or a tail, and not worth the work.
_FEW_TRIPS = 7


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
    longest = constant_upper_bound((loop.stop - loop.start) * (1 if loop.step > 0 else -1))
    if longest is not None and longest <= _FEW_TRIPS * abs(loop.step):
        return False
    found = [(node, Place.of(node)) for node in walk(loop.body) if isinstance(node, Access) and node.indices]
    found = [(node, place) for node, place in found if place.exact]
    if any(place.is_strided for _, place in found):
        return True
    places = {_identity(place, place.offset) for _, place in found}
    stored = {_identity(place, place.offset) for node, place in found if isinstance(node, Store | VectorStore)}
    for node, place in found:
        if isinstance(node, Load | VectorLoad):
            velocity = place.velocity(loop)
            following = place.later(loop, 1).offset if velocity is None else place.offset + Linear({}, velocity)
            if _identity(place, following) in (stored if velocity == 0 else places):
                return True
    return False


def _identity(place: Place, offset: Linear) -> Hashable:
    return place.buffer, place.lanes, frozenset(offset.terms.items()), offset.constant
