"""`range`, with any bounds and any step that fit in 64 bits."""

from __future__ import annotations

from typing import Any

from polyc.frontend.python.scalars.conversions import cast, checked_cast
from polyc.frontend.python.scalars.integers import surely_fits
from polyc.frontend.python.state.values import Number, Series, integer
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Const, DType, Expr, Status, build

_WORD = DType.UINT64
#: No loop gets further than this.
_LONGEST_RANGE = 1 << 62
#: The polyhedral model takes a greater step for data.
_LONGEST_STEP = 1 << 32


def range_of(ws: Workspace, *arguments: Any) -> Series:
    """`range(start, stop, step)`. Its items are the loop's own counter, unless they come near overflow."""
    start, stop, step = (exact_size(ws, argument, "an argument of range") for argument in arguments)
    if ws.prover.is_parametric(step):
        step = Const(ws.static(integer(step), "the step"))
    ws.check(build.ne(step, 0), Status.VALUE, "the step of a range must not be zero")
    # With a step of 1, a loop only compares its bounds. Those that are sizes are also reasoned about.
    if step in (build.ONE, Const(-1)) and not all(map(ws.prover.is_parametric, (start, stop))):
        return Series(start, stop, Number(step).constant, integer, (start, stop, step))
    return _counted(ws, start, stop, step)


def countable(ws: Workspace, series: Series) -> Series:
    """The same items, for code that works out how many there are."""
    return _counted(ws, *series.bounds) if series.bounds and series.item is integer else series


def _counted(ws: Workspace, start: Expr, stop: Expr, step: Expr) -> Series:
    bounds, is_from_zero = (start, stop, step), (start, step) == (build.ZERO, build.ONE)
    if isinstance(step, Const) and abs(step.value) <= _LONGEST_STEP:
        if is_from_zero and not isinstance(stop, Const) or _are_moderate(ws, start, stop):
            return Series(start, stop, int(step.value), integer, bounds)
    elif not isinstance(step, Const) and _are_moderate(ws, *bounds):
        count: Expr = ws.let("count", -((start - stop) // step))
        return Series(build.ZERO, count, 1, lambda counter: integer(start + counter * step), bounds)
    length = cast(build.minimum(_length(*bounds), _LONGEST_RANGE), INDEX)
    count = length if isinstance(length, Const) else ws.let("count", length)

    def item(counter: Expr) -> Number:
        if is_from_zero:
            return integer(counter)
        return integer(cast(cast(start, _WORD) + cast(counter, _WORD) * cast(step, _WORD), INDEX))

    return Series(build.ZERO, count, 1, item, bounds, is_cut=build.le(_LONGEST_RANGE, count))


def exact_size(ws: Workspace, value: Any, what: str) -> Expr:
    """Like `Workspace.size`, which would clamp a huge value."""
    size = ws.size(value, what)
    if not isinstance(value, Number) or not value.dtype.is_integer:
        return size
    expr = ws.current(value.expr)
    return ws.pure(checked_cast(ws, expr, INDEX), "size") if isinstance(expr, Const) or expr.dtype is _WORD else size


def full_length(ws: Workspace, series: Series) -> Expr:
    """The number of items, for code that does more than run through them."""
    ws.check(~series.is_cut, Status.OVERFLOW, "the range is too long")
    return ws.not_negative(series.count)


def range_contains(item: Expr, start: Expr, stop: Expr, step: Expr) -> Expr:
    forward, backward = build.le(start, item) & build.lt(item, stop), build.lt(stop, item) & build.le(item, start)
    is_inside = build.lt(0, step) & forward | build.lt(step, 0) & backward
    return is_inside & build.eq(item % step, start % step)


def _are_moderate(ws: Workspace, *bounds: Expr) -> bool:
    """Is there room to add and subtract them?"""
    return all(surely_fits(ws, "shl", bound, Const(2)) for bound in bounds)


def _length(start: Expr, stop: Expr, step: Expr) -> Expr:
    """As a uint64. Adding 2^63 keeps the order of the bounds, and makes them unsigned."""
    first, last = (cast(bound, _WORD) + (1 << 63) for bound in (start, stop))
    is_forward = build.lt(0, step)
    low, high = build.where(is_forward, first, last), build.where(is_forward, last, first)
    return build.where(build.lt(low, high), (high - low - 1) // cast(build.op("abs", step), _WORD) + 1, 0)
