"""Sparse matrices, by columns: `starts[j] <= p < starts[j + 1]` lists the rows `rows[p]` that column j stores.

A sparse matrix means the dense one. So its zeros still turn an infinite or NaN factor into NaN.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf, nan

import numpy as np

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Lazy, Lowering, same_type
from polyc.graph.ops.table import Kind, primitive
from polyc.ir import INDEX, Buffer, Expr, build


def dense(values: np.ndarray, rows: np.ndarray, starts: np.ndarray, *, shape: tuple[int, int]) -> np.ndarray:
    """Each stored entry is a row of `values`, and covers as many neighbouring columns as that is long."""
    panels = np.zeros((shape[0], len(starts) - 1, values.shape[1]), values.dtype)
    panels[rows, np.repeat(np.arange(len(starts) - 1), np.diff(starts))] = values
    return panels.reshape(shape[0], panels.shape[1] * panels.shape[2])[:, : shape[1]]


@primitive("sparse", Kind.OPAQUE, dense)
def sparse(lowering: Lowering, values: Lazy, rows: Lazy, starts: Lazy, *, shape: tuple[int, int]) -> Lazy:
    """The dense form of a constant from scipy.sparse. A matrix product takes the parts without forming it."""
    result = lowering.copy(lowering.apply("full", shape=shape, value=0, dtype=values.dtype), "dense")
    with lowering.builder.loop("j", 0, shape[1]) as j, _entries(lowering, rows, starts, j) as (p, k):
        lowering.builder.store(result[k, j], values.at((p, build.ZERO)))
    return lowering.view(result)


def _product_reference(x: np.ndarray, *parts: np.ndarray, columns: int, strip: int, transposed: bool) -> np.ndarray:
    matrix = dense(*parts, shape=(x.shape[0 if transposed else 1], columns))
    return matrix.T @ x if transposed else x @ matrix


@primitive("sparse_matmul", Kind.OPAQUE, _product_reference)
def sparse_matmul(
    lowering: Lowering, x: Lazy, values: Lazy, rows: Lazy, starts: Lazy, *, columns: int, strip: int, transposed: bool
) -> Lazy:
    """x W, or if `transposed` Wᵀ x, where the sparse W has so many `columns`.

    A strip of rows of x is laid out by columns. Then each stored entry of W scales whole vectors of it, and the sums
    of one column of W (or of `values.shape[1]` of them) stay in registers.
    """
    if x.ndim != 2 or values.ndim != 2:
        raise ShapeError(f"sparse_matmul takes matrices, not {x.type_text} and {values.type_text}")
    builder, dtype, width, panels = lowering.builder, same_type(x, values), values.extents[1], starts.extents[0] - 1
    order, zero = -1 if transposed else 1, build.const(0, dtype)
    count, depth = x.extents[::order]
    result = builder.allocate("product", dtype, (count, shapes.extent(columns))[::order])
    with builder.loop("strip", 0, (count + (strip - 1)) // strip) as number:
        first = number * strip
        height = build.const(strip) if count % strip == build.ZERO else build.minimum(strip, count - first)
        packed = builder.allocate("packed", dtype, (depth, strip))
        with builder.loop("k_pack", 0, depth) as k, builder.loop("i_pack", 0, height) as i:
            builder.store(packed[k, i], x.at((first + i, k)[::order]))
        with builder.loop("k_fill", 0, depth) as k, builder.loop("i_fill", height, strip) as i:
            builder.store(packed[k, i], zero)
        sums = builder.allocate("sums", dtype, (panels * width, strip))
        with builder.loop("j", 0, panels) as j, lowering.loops((width, build.const(strip)), ("c", "i")) as (c, i):
            total = builder.allocate("acc", dtype)[()]
            builder.store(total, zero)
            with _entries(lowering, rows, starts, j) as (p, k):
                builder.store(total, total + packed[k, i] * values.at((p, c)))
            builder.store(sums[j * width + c, i], total)
        _spread_nans(lowering, packed, sums, rows, starts, width)
        with builder.loop("i_out", 0, height) as i, builder.loop("j_out", 0, columns) as j:
            builder.store(result[(first + i, j)[::order]], sums[j, i])
    return lowering.view(result)


@contextmanager
def _entries(lowering: Lowering, rows: Lazy, starts: Lazy, column: Expr) -> Iterator[tuple[Expr, Expr]]:
    """A loop over the place and the row of each entry of a column."""
    builder = lowering.builder
    begin, end = (builder.let("bound", build.cast(starts.at((column + n,)), INDEX)) for n in (0, 1))
    with builder.loop("p", begin, end) as place:
        yield place, build.cast(rows.at((place,)), INDEX)


def _spread_nans(lowering: Lowering, packed: Buffer, sums: Buffer, rows: Lazy, starts: Lazy, width: Expr) -> None:
    """A sum is NaN if its row has more elements that are not finite than the stored entries have met."""
    builder, (depth, strip) = lowering.builder, packed.shape

    def unbounded(k: Expr, i: Expr) -> Expr:
        return build.cast(~build.lt(build.op("abs", packed[k, i]), inf), INDEX)

    probe = lowering.fold("add", packed.dtype, (depth, strip), ("k_probe", "i_probe"), lambda at: packed[at] * 0.0)
    with builder.when(build.ne(probe, probe)), builder.loop("i_nan", 0, strip) as i:
        present = lowering.fold("add", INDEX, (depth,), ("k_nan",), lambda at: unbounded(at[0], i))
        with builder.loop("j_nan", 0, sums.shape[0]) as j:
            met = builder.allocate("met", INDEX)[()]
            builder.store(met, build.ZERO)
            with _entries(lowering, rows, starts, j // width) as (_, k):
                builder.store(met, met + unbounded(k, i))
            builder.store(sums[j, i], build.where(build.lt(met, present), nan, sums[j, i]))
