"""Sums of products: matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Indices, Lazy, Lowering, same_type, widened
from polyc.graph.ops.table import Kind, primitive
from polyc.graph.ops.windows import NO_PADS, Window, window_view
from polyc.graph.shapes import describe
from polyc.ir import BOOL, DType, Expr, build


def dot(lowering: Lowering, dtype: DType, extents: Sequence[Expr], labels: Sequence[str], factors: Any) -> Expr:
    """Emit the sum over a box of the product of the two elements `factors(indices)`."""
    add, mul = ("or", "and") if dtype is BOOL else ("add", "mul")
    return lowering.fold(add, dtype, extents, labels, lambda at: build.op(mul, *map(widened, factors(at))))


@primitive("matmul", Kind.CONTRACTION, np.matmul)
def matmul(lowering: Lowering, a: Lazy, b: Lazy) -> Lazy:
    """`np.matmul`. The loops are b0, b1, ... over the batch, then i, j and k."""
    dtype, message = same_type(a, b), f"cannot multiply shapes {describe(a.extents)} and {describe(b.extents)}"
    if not a.ndim or not b.ndim:
        raise ShapeError(message)
    depth = lowering.same(a.extents[-1], b.extents[-2:][0], message)
    batch = lowering.broadcast(a.extents[:-2], b.extents[:-2])
    rows, columns = a.extents[-2:-1], b.extents[-1:] if b.ndim > 1 else ()

    def element(at: Indices) -> Expr:
        outer, i, j = at[: len(batch)], at[len(batch) :][: len(rows)], at[len(batch) + len(rows) :]

        def factors(k: Indices) -> tuple[Expr, Expr]:
            return a.broadcast_at((*outer, *i, *k)), b.broadcast_at((*outer, *k, *j))

        return dot(lowering, dtype, [depth], ["k"], factors)

    labels = [f"b{axis}" for axis in range(len(batch))] + ["i"] * len(rows) + ["j"] * len(columns)
    return lowering.lazy(dtype, (*batch, *rows, *columns), element, labels, emits=True)


def _conv_reference(
    x: np.ndarray, w: np.ndarray, *, groups: int = 1, channels_last: bool = False, **window: Any
) -> Any:
    if channels_last:
        x, w = np.moveaxis(x, -1, 1), np.moveaxis(w, (-1, -2), (0, 1))
    rank, geometry = x.ndim - 2, Window.of(w.shape[2:], **window)
    patches = window_view(np.pad(x, [NO_PADS, NO_PADS, *geometry.pads]), range(2, x.ndim), geometry)
    summed = [1, *range(2 + rank, 2 + 2 * rank)], list(range(1, 2 + rank))
    parts = [np.tensordot(p, f, summed) for p, f in zip(np.split(patches, groups, 1), np.split(w, groups))]
    result = np.concatenate(parts, -1)
    return result if channels_last else np.moveaxis(result, -1, 1)


@primitive("conv", Kind.CONTRACTION, _conv_reference)
def conv(lowering: Lowering, x: Lazy, w: Lazy, *, groups: int = 1, channels_last: bool = False, **window: Any) -> Lazy:
    """Cross-correlation in any number of dimensions. `window` takes strides, dilations and (before, after) pads.

    x is [n, ci, *space] and w is [co, ci / groups, *kernel]; with `channels_last` they are [n, *space, ci] and
    [*kernel, ci / groups, co]. In two dimensions the loops are n, co, oh, ow, then ci, kh, kw.
    """
    dtype, rank = same_type(x, w), x.ndim - 2
    message = f"input {describe(x.extents)} does not fit weights {describe(w.extents)} in {groups} groups"
    if rank < 1 or w.ndim != x.ndim or groups < 1:
        raise ShapeError(message)

    def activation(n: Any, c: Any, space: Sequence[Any]) -> tuple[Any, ...]:
        return (n, *space, c) if channels_last else (n, c, *space)

    def split(items: Sequence[Any]) -> tuple[Any, Any, Sequence[Any]]:
        return (items[0], items[-1], items[1:-1]) if channels_last else (items[0], items[1], items[2:])

    batch, channels, space = split(x.extents)
    filters, depth, *kernel = (*w.extents[:-3:-1], *w.extents[:-2]) if channels_last else w.extents
    lowering.same(channels, depth * groups, message)
    lowering.require(build.eq(filters % groups, 0), message)
    geometry = Window.of(kernel, **window)
    counts = geometry.counts(lowering, space)
    if geometry.is_padded:
        x = lowering.materialize(lowering.apply("pad", x, pads=activation(NO_PADS, NO_PADS, geometry.pads)), "padded")
    names = ["d", "h", "w"][-rank:] if rank <= 3 else [str(axis) for axis in range(rank)]

    def element(at: Indices) -> Expr:
        n, co, position = split(at)
        first = co // (filters // groups) * depth if groups > 1 else build.ZERO

        def factors(inner: Indices) -> tuple[Expr, Expr]:
            ci, taps = (inner[-1], inner[:-1]) if channels_last else (inner[0], inner[1:])
            source = activation(n, first + ci, geometry.source(position, taps))
            return x.at(source), w.at((*inner, co) if channels_last else (co, *inner))

        box, labels = activation(None, depth, kernel)[1:], activation(None, "ci", [f"k{name}" for name in names])[1:]
        return dot(lowering, dtype, box, labels, factors)

    labels = activation("n", "co", [f"o{name}" for name in names])
    return lowering.lazy(dtype, activation(batch, filters, counts), element, labels, emits=True)


def _panels_reference(packed: np.ndarray, columns: int) -> np.ndarray:
    spread = np.moveaxis(packed, 0, -2)
    return spread.reshape(*spread.shape[:-2], packed.shape[0] * packed.shape[-1])[..., :columns]


@primitive("from_panels", Kind.VIEW, _panels_reference)
def from_panels(lowering: Lowering, packed: Lazy, *, columns: int) -> Lazy:
    """Weights stored as register tiles read them: `result[..., j] = packed[j // width, ..., j % width]`."""
    width = packed.extents[-1]
    lowering.require(build.le(columns, packed.extents[0] * width), f"the panels do not hold {columns} columns")
    shape = (*packed.extents[1:-1], shapes.extent(columns))
    return lowering.lazy(packed.dtype, shape, lambda at: packed.at((at[-1] // width, *at[:-1], at[-1] % width)))
