"""Storage for temporaries: as deep in the nest as their values allow, and no larger than what one iteration uses."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from polyc.ir import Allocate, Body, Buffer, Const, Expr, build
from polyc.ir.traversal import free_vars, substitute
from polyc.poly import sets
from polyc.poly.codegen.insertion_point import InsertionPoint
from polyc.poly.codegen.scanning import range_of
from polyc.poly.cost.core import SHORT_LOOP
from polyc.poly.model.scop import Redirection, is_private_axis, label_of, redirect_all, subscript_vars
from polyc.poly.tree import Leaf

#: Rows this many bytes apart, or a multiple of it, fall into a few sets of the cache.
_CONFLICT_BYTES = 2048

#: A constant extent up to this is worth more than a smaller one that varies.
_SMALL_EXTENT = 1 << 12


def allocate(insertion: InsertionPoint, users: Mapping[Buffer, Sequence[Leaf]], body: Body) -> Body:
    """Wrap `body`, which holds every use of these temporaries, in storage for them. The first is outermost."""
    used = {buffer: leaves for buffer, leaves in users.items() if body and insertion.accesses(leaves, buffer)}
    stored = {buffer.name: _storage(insertion, buffer, leaves) for buffer, leaves in used.items()}
    body = redirect_all(body, stored)
    for storage, _ in reversed(stored.values()):
        body = (Allocate(storage, body),)
    return body


def _storage(insertion: InsertionPoint, buffer: Buffer, users: Sequence[Leaf]) -> Redirection:
    layout = [_axis(insertion, buffer, users, axis) for axis in range(len(buffer.shape))]
    kept = [axis for axis, (size, _) in enumerate(layout) if size != build.ONE]
    # The axes that polyc added have no order of their own: they take that of the deepest nest that uses them.
    placement, access = max(insertion.accesses(users, buffer), key=lambda pair: len(pair[0].counters))
    added = [axis for axis in kept if is_private_axis(buffer.shape[axis])]
    added.sort(key=lambda axis: placement.innermost(access.indices[axis]))
    kept = added + [axis for axis in kept if axis not in added]
    shape = [layout[axis][0] for axis in kept]
    if len(shape) > 1 and isinstance(shape[-1], Const) and shape[-1].value * buffer.dtype.size % _CONFLICT_BYTES == 0:
        shape[-1] += insertion.machine.caches[0].line // buffer.dtype.size
    storage = Buffer(buffer.name, buffer.dtype, tuple(shape), label=label_of(buffer))
    return storage, lambda indices: tuple(layout[axis][1](indices[axis]) for axis in kept)


def _axis(
    insertion: InsertionPoint, buffer: Buffer, users: Sequence[Leaf], axis: int
) -> tuple[Expr, Callable[[Expr], Expr]]:
    """The size of one axis of the storage, and where a subscript falls in it."""
    if ring := insertion.scop.ring_size(buffer, axis):
        return build.const(ring), lambda position: position % ring
    accesses = insertion.accesses(users, buffer)
    positions = {substitute(access.indices[axis], p.solution) for p, access in accesses}
    inner = {counter for p, _ in accesses for counter in p.counters[insertion.depth :]}
    if len(positions) == 1 and all(a.exact or a.indices[axis] in p.statement.iterators for p, a in accesses):
        if inner.isdisjoint(free_vars(tuple(positions))):
            return build.ONE, lambda position: build.ZERO
    subscripts = subscript_vars(len(buffer.shape))
    others = [var for var in subscripts if var != subscripts[axis]]
    shadows = [
        sets.shadow(p.cells(access), [*others, *reversed(p.counters[insertion.depth :])]) for p, access in accesses
    ]
    extent = range_of(subscripts[axis], shadows, insertion.context)
    offset, size = extent.box() if extent else (build.ZERO, build.ONE)
    declared, iterators = buffer.shape[axis], {var for p, _ in accesses for var in p.statement.iterators}
    # A loop in an opaque statement may be left long before its end, so its range may far exceed the array.
    may_exceed = any(a.hidden for _, a in accesses) and not (isinstance(size, Const) and size.value <= _SMALL_EXTENT)
    if may_exceed and not is_private_axis(declared) and iterators.isdisjoint(free_vars(declared)):
        size = build.minimum(size, declared - offset)
    if isinstance(size, Const) and 1 < size.value < SHORT_LOOP and is_private_axis(buffer.shape[axis]):
        # A range misses a subscript that the outer counters fix by division, as a flat index does a channel.
        if sets.as_set(sets.project(insertion.cells(accesses), others), [subscripts[axis]]).is_singleton():
            return build.ONE, lambda position: build.ZERO
    return size, lambda position: position - offset
