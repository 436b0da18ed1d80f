"""The transposes of sliding windows and of convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.ops.indexing import along
from polyc.graph.ops.lazy import Lazy, Lowering, computing_type, widened
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.ops.windows import Window
from polyc.graph.shapes import Size, describe
from polyc.graph.values import Value, apply
from polyc.ir import build


def _overlap_add_reference(x: np.ndarray, axes: Sequence[int], sizes: Sequence[int], **steps: Any) -> np.ndarray:
    rank = x.ndim - len(axes)
    window, extents = Window.of(x.shape[rank:], **steps), dict(zip(axes, sizes))
    result = np.zeros([extents.get(axis, size) for axis, size in enumerate(x.shape[:rank])], np.result_type(x, 0))
    at = np.indices(x.shape, sparse=True)
    targets = dict(enumerate(at)) | dict(zip(axes, window.source([at[axis] for axis in axes], at[rank:])))
    np.add.at(result, tuple(np.broadcast_to(targets[axis], x.shape) for axis in range(rank)), x)
    return result


@primitive("overlap_add", Kind.OPAQUE, _overlap_add_reference)
def overlap_add(lowering: Lowering, x: Lazy, *, axes: Sequence[int], sizes: Sequence[Size], **steps: Any) -> Lazy:
    """The transpose of `windows`: each tap is added to the element that it would read. `axes` get these `sizes`."""
    rank, extents = x.ndim - len(axes), dict(zip(axes, shapes.extents(sizes), strict=True))
    window = Window.of(x.extents[rank:], **steps)
    ends = window.source([x.extents[axis] - 1 for axis in axes], [taps - 1 for taps in x.extents[rank:]])
    for axis, end in zip(axes, ends):
        lowering.require(
            build.lt(end, extents[axis]), f"windows {describe(x.extents)} overrun {describe(tuple(sizes))}"
        )
    shape = [extents.get(axis, size) for axis, size in enumerate(x.extents[:rank])]
    total = lowering.copy(lowering.apply("full", shape=shape, value=0, dtype=computing_type(x.dtype)), "overlap")
    with lowering.loops(x.extents) as at:
        targets = dict(enumerate(at)) | dict(zip(axes, window.source([at[axis] for axis in axes], at[rank:])))
        target = total[tuple(targets[axis] for axis in range(rank))]
        lowering.builder.store(target, target + widened(x.at(at)))
    return lowering.view(total).astype(x.dtype)


@composite("conv_transpose")
def conv_transpose(x: Value, w: Value, *, groups: int = 1, **window: Any) -> Any:
    """x is [n, ci, *space] and w is [ci, co / groups, *kernel]. Pads cut the result, or if negative extend it.

    One matrix product forms every tap of every input, so no work goes to the zeros that a stride would insert.
    """
    if x.ndim < 3 or w.ndim != x.ndim or groups < 1:
        raise ShapeError(f"input {describe(x.extents)} does not fit weights {describe(w.extents)} in {groups} groups")
    (batch, channels, *space), (_, filters, *kernel), rank = x.extents, w.extents, x.ndim - 2
    geometry, wide = Window.of(kernel, **window), computing_type(x.dtype)
    weights = w.astype(wide).reshape(groups, channels // groups, shapes.volume(w.extents[1:])).swapaxes(1, 2)
    taps = weights @ x.astype(wide).reshape(batch, groups, channels // groups, shapes.volume(space))
    taps = taps.reshape(batch, filters * groups, *kernel, *space)
    taps = taps.transpose(0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank))
    spans = [end + 1 for end in geometry.source([size - 1 for size in space], [size - 1 for size in kernel])]
    sizes = [span + build.maximum(-shapes.extent(after), 0) for span, (_, after) in zip(spans, geometry.pads)]
    steps = {"strides": geometry.strides, "dilations": geometry.dilations}
    result = apply("overlap_add", taps, axes=tuple(range(2, x.ndim)), sizes=tuple(sizes), **steps)
    for axis, (span, (before, after)) in enumerate(zip(spans, geometry.pads), 2):
        result = along(result, axis, before, span - before - after)
    return result.astype(x.dtype)
