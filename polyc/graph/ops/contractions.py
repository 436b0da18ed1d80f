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
from polyc.ir.arithmetic import dot_of_fields

Labels = Sequence[str]


def dot(
    lowering: Lowering, dtype: DType, extents: Sequence[Expr], labels: Sequence[str], factors: Any, product: str = "mul"
) -> Expr:
    """Emit the sum over a box of the product of the two elements `factors(indices)`."""
    add, mul = ("or", "and") if dtype is BOOL else ("add", product)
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


def _contract_reference(
    a: Any, b: Any, *, first: Labels, second: Labels, result: Labels, summed: Labels, product: str = "mul"
) -> Any:
    numbers = [[[*result, *summed].index(label) for label in labels] for labels in (first, second, result)]

    def multiply(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.einsum(x, numbers[0], y, numbers[1], numbers[2], optimize=True)

    return multiply(a, b) if product == "mul" else dot_of_fields(product, 8 * a.itemsize, a, b, multiply)


@primitive("contract", Kind.CONTRACTION, _contract_reference)
def contract(
    lowering: Lowering,
    a: Lazy,
    b: Lazy,
    *,
    first: Labels,
    second: Labels,
    result: Labels,
    summed: Labels,
    product: str = "mul",
) -> Lazy:
    """`result = Σ a[first] · b[second]` over the axes `summed`, outermost first. The labels also name the loops.

    For integers, `product` may be one of the loop IR's `DOT_PRODUCTS`.
    """
    message = f"shapes {describe(a.extents)} and {describe(b.extents)} do not fit the axes {first} and {second}"
    if (len(first), len(second)) != (a.ndim, b.ndim) or sorted({*first, *second}) != sorted([*result, *summed]):
        raise ShapeError(message)
    sizes: dict[str, Expr] = {}
    for label, size in zip((*first, *second), a.extents + b.extents):
        sizes[label] = lowering.same(sizes.get(label, size), size, message)

    def element(at: Indices) -> Expr:
        def factors(inner: Indices) -> tuple[Expr, Expr]:
            index = dict(zip((*result, *summed), at + inner))
            return a.at([index[label] for label in first]), b.at([index[label] for label in second])

        return dot(lowering, a.dtype, [sizes[label] for label in summed], summed, factors, product)

    return lowering.lazy(same_type(a, b), [sizes[label] for label in result], element, result, emits=True)


def spatial_labels(prefix: str, rank: int) -> list[str]:
    return [prefix + name for name in ("dhw"[3 - rank :] if rank <= 3 else map(str, range(rank)))]


def _conv_reference(x: np.ndarray, w: np.ndarray, *, groups: int = 1, **window: Any) -> Any:
    rank, geometry = x.ndim - 2, Window.of(w.shape[2:], **window)
    patches = window_view(np.pad(x, [NO_PADS, NO_PADS, *geometry.pads]), range(2, x.ndim), geometry)
    summed = [1, *range(2 + rank, 2 + 2 * rank)], list(range(1, 2 + rank))
    parts = [np.tensordot(p, f, summed) for p, f in zip(np.split(patches, groups, 1), np.split(w, groups))]
    return np.moveaxis(np.concatenate(parts, -1), -1, 1)


@primitive("conv", Kind.CONTRACTION, _conv_reference)
def conv(lowering: Lowering, x: Lazy, w: Lazy, *, groups: int = 1, **window: Any) -> Lazy:
    """Cross-correlation of x[n, ci, *space] with w[co, ci / groups, *kernel], in any number of dimensions.

    `window` takes strides, dilations and (before, after) pads. In two dimensions the loops are n, co, oh, ow, then
    ci, kh, kw.
    """
    dtype, rank = same_type(x, w), x.ndim - 2
    message = f"input {describe(x.extents)} does not fit weights {describe(w.extents)} in {groups} groups"
    if rank < 1 or w.ndim != x.ndim or groups < 1:
        raise ShapeError(message)
    (batch, channels, *space), (filters, depth, *kernel) = x.extents, w.extents
    lowering.same(channels, depth * groups, message)
    lowering.require(build.eq(filters % groups, 0), message)
    geometry = Window.of(kernel, **window)
    counts = geometry.counts(lowering, space)
    if geometry.is_padded:
        x = lowering.materialize(lowering.apply("pad", x, pads=(NO_PADS, NO_PADS, *geometry.pads)), "padded")

    def element(at: Indices) -> Expr:
        n, co, *position = at
        first = co // (filters // groups) * depth if groups > 1 else build.ZERO

        def factors(inner: Indices) -> tuple[Expr, Expr]:
            return x.at((n, first + inner[0], *geometry.source(position, inner[1:]))), w.at((co, *inner))

        return dot(lowering, dtype, [depth, *kernel], ["ci", *spatial_labels("k", rank)], factors)

    return lowering.lazy(dtype, (batch, filters, *counts), element, ["n", "co", *spatial_labels("o", rank)], emits=True)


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
