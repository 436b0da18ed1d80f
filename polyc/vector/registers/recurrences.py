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
from polyc.vector.analysis.references import Reference
from polyc.vector.emitter import Emitter
from polyc.vector.registers.instructions import Registers, as_statements, flatten, is_straight_line
from polyc.vector.registers.staging import transpose_in_blocks
from polyc.vector.registers.windows import carry_in_registers

#: A loop that never has more iterations than this is a fringe or a tail, and not worth the work.
_FEW_TRIPS = 7


def reuse_across_iterations(out: Emitter, loop: For) -> Body:
    """Carry values between iterations in registers, and transpose strided vectors in blocks.

    `loop` is innermost and plain. The old loop is kept for the case that a run-time test for overlap fails.
    """
    if not (has_pure_bounds(loop) and _may_profit(loop) and is_straight_line(loop)):
        return (loop,)
    registers = Registers(out)
    window = carry_in_registers(loop, flatten(loop.body, registers), registers, out.machine.vector_registers // 4)
    single = replace(loop, body=as_statements(window.instructions, loop.location))
    blocked = transpose_in_blocks(out, loop, window.instructions, registers) if abs(loop.step) == 1 else None
    if not (window.prologue or blocked):
        return (loop,)
    loops: Body = (single,)
    if blocked:
        blocks, middle = blocked
        loops = blocks if middle == loop.stop else (*blocks, replace(single, start=middle))
    safe = build.all_of(sorted(window.conditions, key=repr))
    fast = registers.around((*window.prologue, *loops), loop.location)
    return (If(runs(loop) & safe, fast, () if safe == build.TRUE else (loop,), loop.location),)


def _may_profit(loop: For) -> bool:
    """A quick look for a strided vector, or for a load of what the iteration before has touched."""
    longest = constant_upper_bound((loop.stop - loop.start) * (1 if loop.step > 0 else -1))
    if longest is not None and longest <= _FEW_TRIPS * abs(loop.step):
        return False
    found = [(node, Reference.of(node)) for node in walk(loop.body) if isinstance(node, Access) and node.indices]
    found = [(node, ref) for node, ref in found if ref.exact]
    if any(ref.is_strided for _, ref in found):
        return True
    references = {_identity(ref, ref.offset) for _, ref in found}
    stored = {_identity(ref, ref.offset) for node, ref in found if isinstance(node, Store | VectorStore)}
    for node, ref in found:
        if isinstance(node, Load | VectorLoad):
            loop_stride = ref.loop_stride(loop)
            following = ref.later(loop, 1).offset if loop_stride is None else ref.offset + Linear({}, loop_stride)
            if _identity(ref, following) in (stored if loop_stride == 0 else references):
                return True
    return False


def _identity(ref: Reference, offset: Linear) -> Hashable:
    return ref.buffer, ref.lanes, frozenset(offset.terms.items()), offset.constant
