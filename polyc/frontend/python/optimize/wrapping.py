"""NumPy's warning for a running sum that wraps, as `total = 0; total += pixels[i]` does in the type of the pixels.

A test of each addition would rule out vector code. So the loop sums in a wider type, and the sum is narrowed and
tested once, where the loop is left. The low bits are NumPy's value.

                                        wide = int64(total)
    for i: total += pixels[i]     ->    for i: wide += int64(pixels[i])
                                        total = uint8(wide); wrapped |= total != wide
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any

from polyc.frontend.interface import Overflow
from polyc.frontend.python.state.draft import Branch, Items, Leave, Loop, Region, Repeat, Write, all_items
from polyc.frontend.python.state.hazards import memory_of
from polyc.frontend.python.state.values import Number
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Buffer, Const, DType, Expr, Load, Op, build
from polyc.ir.analysis.bounds import value_range, within
from polyc.ir.traversal import free_vars, is_pure, substitute
from polyc.source import Location


def watch_operation(ws: Workspace, name: str, operands: Sequence[Any], result: Any) -> None:
    """Test one `add` or `sub` of scalars, if it is outside all loops."""
    if ws.loop_depth or ws.location in ws.quiet or not all(isinstance(x, Number) for x in (*operands, result)):
        return
    if not _is_narrow(result.dtype):
        return
    exact = build.op(name, *(build.cast(x.expr, INDEX) for x in operands))
    if not within(value_range(exact), result.dtype):
        flag = _overflow(ws, ws.location, name).flag[()]
        ws.emit(Write(ws.location, flag, flag | build.cast(build.ne(build.cast(result.expr, INDEX), exact), INDEX)))


def watch_sums(ws: Workspace, items: Items, variables: Container[Buffer]) -> tuple[Overflow, ...]:
    """Change the draft in place. Returns the outputs that tell which sums have wrapped."""

    def visit(siblings: Items) -> None:
        for item in list(siblings):
            if isinstance(item, Loop | Repeat):
                for step in _narrow_sums(ws, item.body, variables).values():
                    _widen(ws, siblings, item, step)
            if isinstance(item, Loop) and (row_sum := _row_sum(ws, item)):
                # The element need not exist unless the loop runs.
                branch = Branch(item.location, build.lt(item.start, item.stop), [item])
                siblings[siblings.index(item)] = branch
                _widen(ws, branch.then, item, row_sum)
            for name in item.bodies:
                visit(getattr(item, name))

    visit(items)
    overflows = tuple(ws.overflows.values())
    items[:0] = [Write(overflow.location, overflow.flag[()], build.ZERO) for overflow in overflows]
    return overflows


def _overflow(ws: Workspace, location: Location, name: str) -> Overflow:
    if (location, name) not in ws.overflows:
        message = f"overflow encountered in scalar {'add' if name == 'add' else 'subtract'}"
        ws.overflows[location, name] = Overflow(ws.parameters.output("wrapped", INDEX), message, location)
    return ws.overflows[location, name]


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_integer and dtype.bits < 64


def _row_sum(ws: Workspace, loop: Loop) -> Write | None:
    """The loop's only statement, if it adds a row of one array to an element of another: `s[i] += x[i, j]`.

    Other sums into elements are left alone. A scalar would keep their loops from being interchanged and tiled.
    """
    write = loop.body[0] if len(loop.body) == 1 and loop.step > 0 else None
    if not isinstance(write, Write) or write.extents or write.location in ws.quiet:
        return None
    target, term = write.target, _term(write)
    if not (target.indices and _is_narrow(target.dtype) and isinstance(term, Load) and term.indices):
        return None
    is_fixed = all(map(is_pure, (loop.start, loop.stop, *target.indices))) and loop.counter not in free_vars(target)
    is_row = all(map(is_pure, term.indices)) and loop.counter in free_vars(term.indices[-1])
    return write if is_fixed and is_row and memory_of(term.buffer) != memory_of(target.buffer) else None


def _narrow_sums(ws: Workspace, body: Items, variables: Container[Buffer]) -> dict[Buffer, Write]:
    """The narrow integer variables that the body only adds to or subtracts from, each with one such statement."""
    writes = [item for item in all_items(body) if isinstance(item, Write)]
    others = {write.target.buffer for write in writes if _term(write) is None or write.location in ws.quiet}
    return {
        cell: write
        for write in writes
        if (cell := write.target.buffer) in variables and cell not in others
        if not cell.shape and _is_narrow(cell.dtype)
    }


def _term(write: Write) -> Expr | None:
    """The t of `x = x + t`, `x = t + x` or `x = x - t`."""
    value = write.value
    if not isinstance(value, Op) or value.name not in ("add", "sub"):
        return None
    first, last = value.args
    return last if first == write.target else first if last == write.target and value.name == "add" else None


def _additions(items: Items, target: Load) -> float:
    """How often the items write the target, at most, counting its first value."""
    count: float = 1
    for item in items:
        inner = sum(_additions(getattr(item, name), target) - 1 for name in item.bodies)
        if inner and isinstance(item, Loop | Repeat):
            span = item.stop - item.start if isinstance(item, Loop) else None
            inner *= abs(span.value) + 1 if isinstance(span, Const) else math.inf
        count += inner + (isinstance(item, Write) and item.target == target)
    return count


def _widen(ws: Workspace, siblings: Items, loop: Loop | Repeat, step: Write) -> None:
    assert isinstance(step.value, Op)
    narrow, overflow = step.target, _overflow(ws, step.location, step.value.name)
    dtype = DType.INT32 if _additions([loop], narrow) < 1 << 31 >> narrow.dtype.bits else INDEX
    wide, flag, location = ws.buffer(narrow.buffer.label, dtype)[()], overflow.flag[()], overflow.location
    narrowed = build.cast(wide, narrow.dtype)
    inside = list(all_items([loop]))
    for item in inside:
        if isinstance(item, Write) and item.target == narrow and (term := _term(item)) is not None:
            assert isinstance(item.value, Op)
            item.target, item.value = wide, build.op(item.value.name, wide, build.cast(term, dtype))
        item.rewrite(lambda tree: substitute(tree, {narrow: narrowed}))

    def ending() -> Items:
        has_wrapped = build.cast(build.ne(build.cast(narrowed, dtype), wide), INDEX)
        return [Write(location, narrow, narrowed), Write(location, flag, flag | has_wrapped)]

    own = {item.label for item in inside if isinstance(item, Region)}
    for body in [getattr(item, name) for item in inside for name in item.bodies]:
        for leave in [item for item in body if isinstance(item, Leave) and item.label not in own]:
            body[body.index(leave) : body.index(leave)] = ending()
    position = siblings.index(loop)
    siblings[position : position + 1] = [Write(location, wide, build.cast(narrow, dtype)), loop, *ending()]
