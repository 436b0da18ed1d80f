"""Selecting elements by a boolean mask. They stay in place for as long as possible, and are compressed on demand."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any

from polyc.frontend.python.state.draft import Branch
from polyc.frontend.python.state.values import Array, Masked, at_indices, each_part, is_masked, map_leaves
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.ir import INDEX, DType, Expr, Load, build
from polyc.ir.traversal import rewrite

_READ_ONLY = "an array selected by a mask can be changed in place only by its first name; take a .copy() of it"


def mask_key(ws: Workspace, mask: Array) -> Hashable:
    """Equal for masks that are computed in the same way, with nothing written in between."""
    budget = 32

    def expand(node: Any) -> Expr | None:
        nonlocal budget
        element, epoch = ws.definitions.get(node.buffer, (None, -1)) if isinstance(node, Load) else (None, -1)
        budget -= epoch == ws.epoch
        if element is None or epoch != ws.epoch or budget < 0:
            return None
        return rewrite(at_indices(element, node.indices), expand)

    return mask.shape, rewrite(mask.element, expand), ws.epoch


def selected(ws: Workspace, value: Any, mask: Array) -> Any:
    """`value[mask]`, where the two have one shape."""
    key, snapshot = mask_key(ws, mask), ws.copy_of(mask)
    return each_part(value, lambda part: Masked(ws.define(mask.shape, part.element, "tmp"), snapshot, key))


def compressed(ws: Workspace, value: Any, for_good: bool = False) -> Any:
    """The value with an ordinary array for each selection in it.

    A write to that array would be lost, and is refused, unless it replaces the selection `for_good`.
    """

    def dense(_: Any, part: Any) -> Any:
        if not is_masked(part):
            return part
        (array,) = _gathered(ws, part.mask, [part.dtype], lambda at: [part.values.at(at)])
        if (birth := ws.heap.births.get(part.values.buffers[0])) is not None:
            ws.heap.births[array.buffers[0]] = ws.heap.thaws[array.buffers[0]] = birth
        if not for_good:
            ws.frozen[array.buffers[0]] = _READ_ONLY
        return array

    result = map_leaves((), value, dense)
    return value if result == value else result


def nonzero(ws: Workspace, mask: Array) -> list[Array]:
    """The indices where a mask is true, one array for each axis."""
    return _gathered(ws, mask, [INDEX] * len(mask.shape), list)


def _gathered(
    ws: Workspace, mask: Array, dtypes: Sequence[DType], elements: Callable[[Sequence[Expr]], list[Expr]]
) -> list[Array]:
    arrays = [ws.allocate(dtype, [shapes.volume(mask.shape)], "selected") for dtype in dtypes]
    count = ws.buffer("count", INDEX)
    ws.store(count, build.ZERO)
    with ExitStack() as stack:
        at = [stack.enter_context(ws.loop(f"ax{axis}", extent)) for axis, extent in enumerate(mask.shape)]
        with ws.inside([]) as body:
            for array, element in zip(arrays, elements(at)):
                ws.write(array.buffers[0][count[()]], element)
            ws.store(count, count[()] + 1)
        ws.emit(Branch(ws.location, mask.at(at), body))
    length = ws.let("length", count[()])
    ws.prover.learn(length, length, shapes.volume(mask.shape) - length)
    return [Array((length,), array.element) for array in arrays]
