"""Vector loops with a floating-point filter. A vector takes the shortcut if all its lanes may.

A failed test is wasted work, and some data fail it all the time. So each failure adds to a debt, which each vector
reduces by one, and the test is skipped while the debt is high. What is stored is the iteration at which it
will be low enough again, so a vector that passes has nothing to update.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from polyc.ir import BOOL, INDEX, Block, Body, Exit, Expr, External, For, Load, Stmt, Store, build
from polyc.ir.traversal import buffers_read, map_body, map_children, substitute
from polyc.vector.analysis.effects import Region, has_loops, labels_left, statements
from polyc.vector.analysis.indices import constant
from polyc.vector.emitter import Emitter
from polyc.vector.halves import has_halves
from polyc.vector.lanes.divergence import Gang
from polyc.vector.scalar.filters import Shortcut, filtered

#: In vectors: the debt for one failure, and the most that is let pass. At worst one vector in 16 is tested in vain.
_PENALTY, _PATIENCE = 16, 48


def with_filter(out: Emitter, loop: For, write: Callable[[For], Body]) -> Body | None:
    """An innermost vector loop as `write` expands it, with a filter. None if it gains nothing by one."""
    if loop.lanes == 1 or loop.aligned or has_loops(loop.body):
        return None
    body = loop.body
    if not any(statements(body, Shortcut)) and (body := filtered(body)) == loop.body:
        return None
    if loop.parallel and any(statements(body, Shortcut)):  # threads would share the debt
        return None
    loop = replace(loop, body=body)
    if 8 * loop.lanes <= out.machine.vector_bits // 8 and _is_free(loop):  # a vector holds twice as many float32
        lanes, unroll = (loop.lanes, 2) if has_halves(out.machine) else (2 * loop.lanes, 1)
        loop = replace(loop, lanes=lanes, unroll=unroll)

    def write_all() -> None:
        resume, was_on_grid = Load(out.register("resume", INDEX)), Load(out.register("was_on_grid", BOOL))
        out.store(resume, loop.start - _PATIENCE * loop.lanes * loop.unroll)
        out.store(was_on_grid, build.FALSE)
        timed = _each_shortcut(
            loop.body, lambda each: (replace(each, counter=loop.var, resume=resume, was_on_grid=was_on_grid),)
        )
        out.emit(*write(replace(loop, body=timed)))

    return out.collect(write_all)


def write_shortcut(
    out: Emitter, shortcut: Shortcut, gang: Gang, write_body: Callable[[Emitter, Body, Gang], None]
) -> None:
    resume, was_on_grid = shortcut.resume, shortcut.was_on_grid
    label, width = out.name("filtered"), gang[0].count * len(gang)
    position = substitute(shortcut.counter, gang[0].in_lane(build.ZERO))
    assert isinstance(resume, Load) and isinstance(was_on_grid, Load)

    def holds(condition: Expr) -> Expr:
        return build.all_of(lanes.holds(condition) for lanes in gang) if condition != build.FALSE else condition

    def succeed() -> None:
        write_body(out, shortcut.then, gang)
        out.emit(Exit(label, shortcut.location))

    def attempt() -> None:
        # Where ties are common, a branch on them would be mispredicted. One on the grid is not.
        if shortcut.on_grid != build.FALSE:
            out.branch(was_on_grid, lambda: out.branch(holds(shortcut.on_grid), succeed))
        out.branch(holds(shortcut.condition), succeed)
        out.store(was_on_grid, holds(shortcut.on_grid))
        out.store(resume, build.maximum(resume, position - _PATIENCE * width) + _PENALTY * width)

    def write() -> None:
        out.branch(build.le(resume, position), attempt)
        write_body(out, shortcut.otherwise, gang)

    out.emit(Block(label, out.collect(write), shortcut.location))


def without_shortcuts(body: Body) -> Body:
    """Scalar code gains nothing by them."""
    return _each_shortcut(body, lambda shortcut: shortcut.otherwise)


def _each_shortcut(body: Body, change: Callable[[Shortcut], Body]) -> Body:
    def visit(node: Any) -> Any:
        if isinstance(node, Shortcut):
            return change(node)
        return map_children(node, visit) if isinstance(node, Stmt) else node

    return map_body(body, visit)


def _is_free(loop: For) -> bool:
    """Does each iteration write elements of its own, and read none that are written? It may then have any width."""
    region = Region(loop.body)
    offsets: dict[object, list[Expr]] = defaultdict(list)
    for store in region.stores:
        if store.buffer not in region.local:
            if store.buffer.overlap or not isinstance(store, Store) or not region.is_invariant(store.indices):
                return False
            offsets[store.buffer].append(build.offset(store.buffer, store.indices))
    for group in offsets.values():
        step = constant(substitute(group[0], {loop.var: loop.var + 1}) - group[0])
        shifts = [shift for offset in group if (shift := constant(offset - group[0])) is not None]
        if step is None or len(shifts) < len(group) or max(shifts) - min(shifts) >= abs(step):
            return False
    is_plain = not labels_left(loop.body) and not any(statements(loop.body, External))
    return is_plain and buffers_read(loop.body).isdisjoint(offsets)
