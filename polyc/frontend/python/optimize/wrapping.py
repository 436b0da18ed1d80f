"""NumPy's warning for a running sum that wraps, as `total = 0; total += pixels[i]` does in the type of the pixels.

A test of each addition would rule out vector code. So the loop sums in a wider type, and the sum is narrowed and
tested once, where the loop is left. The low bits are NumPy's value.

                                        wide = int64(total)
    for i: total += pixels[i]     ->    for i: wide += int64(pixels[i])
                                        total = uint8(wide); wrapped |= total != wide
"""

from __future__ import annotations

import math
from collections.abc import Container

from polyc.frontend.interface import Overflow
from polyc.frontend.python.state.draft import Items, Leave, Loop, Region, Repeat, Write, all_items
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Buffer, Const, DType, Expr, Load, Op, build
from polyc.ir.traversal import substitute
from polyc.source import Location


def watch_sums(ws: Workspace, items: Items, variables: Container[Buffer]) -> tuple[Overflow, ...]:
    """Change the draft in place. Returns the outputs that tell which sums have wrapped."""
    overflows: dict[Location, Overflow] = {}

    def visit(siblings: Items) -> None:
        for item in list(siblings):
            if isinstance(item, Loop | Repeat):
                for cell, step in _narrow_sums(ws, item.body, variables).items():
                    if step.location not in overflows:
                        name = "add" if isinstance(step.value, Op) and step.value.name == "add" else "subtract"
                        message = f"overflow encountered in scalar {name}"
                        overflows[step.location] = Overflow(
                            ws.parameters.output("wrapped", INDEX), message, step.location
                        )
                    _widen(ws, siblings, item, cell[()], overflows[step.location])
            for name in item.bodies:
                visit(getattr(item, name))

    visit(items)
    items[:0] = [Write(overflow.location, overflow.flag[()], build.ZERO) for overflow in overflows.values()]
    return tuple(overflows.values())


def _narrow_sums(ws: Workspace, body: Items, variables: Container[Buffer]) -> dict[Buffer, Write]:
    """The narrow integer variables that the body only adds to or subtracts from, each with one such statement."""
    writes = [item for item in all_items(body) if isinstance(item, Write)]
    others = {write.target.buffer for write in writes if _term(write) is None or write.location in ws.quiet}
    return {
        cell: write
        for write in writes
        if (cell := write.target.buffer) in variables and cell not in others
        if not cell.shape and cell.dtype.is_integer and cell.dtype.bits < 64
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


def _widen(ws: Workspace, siblings: Items, loop: Loop | Repeat, narrow: Load, overflow: Overflow) -> None:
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
