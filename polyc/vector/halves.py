"""Some cores run a 32-byte vector as two halves. Moving lanes between those takes longer than all the rest."""

from __future__ import annotations

from dataclasses import replace

from polyc.hardware import Machine
from polyc.ir import For, Load, Store, build
from polyc.ir.traversal import is_pure, substitute, walk
from polyc.vector.analysis.effects import has_loops
from polyc.vector.analysis.indices import constant
from polyc.vector.emitter import Emitter

_CORES_WITH_HALVES = ("znver1",)


def has_halves(machine: Machine) -> bool:
    return machine.cpu in _CORES_WITH_HALVES


def with_half_vectors(out: Emitter, loop: For) -> For | None:
    """Fewer lanes for an innermost loop that shuffles words, as `y[2 * j] = x[j]` does. None for no change."""
    if not has_halves(out.machine) or loop.lanes < 4 or loop.aligned or has_loops(loop.body):
        return None
    accesses = [node for node in walk(loop.body) if isinstance(node, Load | Store) and node.indices]
    if any(access.buffer.dtype.size < 4 for access in accesses):
        return None
    offsets = (build.offset(each.buffer, each.indices) for each in accesses if all(map(is_pure, each.indices)))
    steps = (constant(substitute(offset, {loop.var: loop.var + loop.step}) - offset) for offset in offsets)
    return replace(loop, lanes=loop.lanes // 2) if any(step and 2 <= abs(step) <= 4 for step in steps) else None
