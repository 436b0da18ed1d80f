"""Sparse matrices, by columns: `starts[j] <= p < starts[j + 1]` lists the rows `rows[p]` that column j stores.

A sparse matrix means the dense one. So its zeros still turn an infinite or NaN factor into NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Lazy, Lowering, same_type
from polyc.graph.ops.table import Kind, primitive
from polyc.ir import INDEX, DType, Expr, For, Load, build

#: Columns of the result in one task, which the widths of entries divide.
_BLOCK = 32


def dense(values: np.ndarray, rows: np.ndarray, starts: np.ndarray, *, shape: tuple[int, int]) -> np.ndarray:
    """Each stored entry is a row of `values`, and covers as many neighbouring columns as that is long."""
    panels = np.zeros((shape[0], len(starts) - 1, values.shape[1]), values.dtype)
    panels[rows, np.repeat(np.arange(len(starts) - 1), np.diff(starts))] = values
    return panels.reshape(shape[0], panels.shape[1] * panels.shape[2])[:, : shape[1]]


@primitive("sparse", Kind.OPAQUE, dense)
def sparse(lowering: Lowering, values: Lazy, rows: Lazy, starts: Lazy, *, shape: tuple[int, int]) -> Lazy:
    """The dense form of a constant from scipy.sparse. A matrix product takes the parts without forming it."""
    result = lowering.copy(lowering.apply("full", shape=shape, value=0, dtype=values.dtype), "dense")
    with lowering.builder.loop("j", 0, shape[1]) as j, lowering.builder.loop("p", *_bounds(lowering, starts, j)) as p:
        lowering.builder.store(result[build.cast(rows.at((p,)), INDEX), j], values.at((p, build.ZERO)))
    return lowering.view(result)


def _product_reference(x: np.ndarray, *parts: np.ndarray, columns: int, transposed: bool, **tile: int) -> np.ndarray:
    matrix = dense(*parts, shape=(x.shape[0 if transposed else 1], columns))
    return matrix.T @ x if transposed else x @ matrix


@primitive("sparse_matmul", Kind.OPAQUE, _product_reference)
def sparse_matmul(
    lowering: Lowering,
    x: Lazy,
    values: Lazy,
    rows: Lazy,
    starts: Lazy,
    *,
    columns: int,
    transposed: bool,
    lanes: int,
    vectors: int,
    chains: int = 1,
) -> Lazy:
    """x W, or if `transposed` Wᵀ x, where the sparse W has so many `columns`.

    Strips of `lanes * vectors` rows of x are laid out by columns. Then each stored entry of W scales whole vectors, and
    the sums of one column of W (or of `values.shape[1]` of them) stay in registers. The scheduler cannot know how long
    the loops over entries are, so the loops are marked here.
    """
    if x.ndim != 2 or values.ndim != 2:
        raise ShapeError(f"sparse_matmul takes matrices, not {x.type_text} and {values.type_text}")
    builder, dtype, width, panels = lowering.builder, same_type(x, values), values.extents[1], starts.extents[0] - 1
    order, zero, strip = -1 if transposed else 1, build.const(0, dtype), lanes * vectors
    count, depth = x.extents[::order]
    strips, blocks = (count + (strip - 1)) // strip, (columns + _BLOCK - 1) // _BLOCK
    result = builder.allocate("product", dtype, (count, shapes.extent(columns))[::order])
    packed = builder.allocate("packed", dtype, (strips, depth, strip))
    probes = builder.allocate("probes", dtype, (strips,))
    loop = partial(_marked_loop, lowering)

    def height(number: Expr) -> Expr:
        return build.const(strip) if count % strip == build.ZERO else build.minimum(strip, count - number * strip)

    with loop("strip", 0, strips, parallel=shapes.static(strips) != 1) as s:
        with loop("k_fill", 0, depth) as k, loop("i_fill", height(s), strip, lanes=lanes) as i:
            builder.store(packed[s, k, i], zero)
        if transposed:
            with loop("k_pack", 0, depth) as k, loop("i_pack", 0, height(s), lanes=lanes) as i:
                builder.store(packed[s, k, i], x.at((k, s * strip + i)))
        else:
            _transposing(
                lowering, "pack", height(s), depth, lanes, lambda i, k: (packed[s, k, i], x.at((s * strip + i, k)))
            )
        probe = builder.allocate("probe", dtype)[()]  # NaN unless the whole strip is finite
        builder.store(probe, zero)
        with loop("k_probe", 0, depth) as k, loop("i_probe", 0, strip, lanes=lanes, unroll=vectors) as i:
            builder.store(probe, probe + packed[s, k, i] * 0.0)
        builder.store(probes[s], probe)

    with loop("block", 0, strips * blocks, parallel=True) as task:
        s, left = task // blocks, task % blocks * _BLOCK
        sums = builder.allocate("sums", dtype, (_BLOCK, strip))
        with loop("j", 0, build.minimum(_BLOCK // width, panels - left // width)) as j:
            bounds = _bounds(lowering, starts, left // width + j)
            with loop("c", 0, width, unroll=shapes.static(width)) as c:
                with loop("i", 0, strip, lanes=lanes, unroll=vectors) as i:

                    def term(p: Expr) -> Expr:
                        return packed[s, build.cast(rows.at((p,)), INDEX), i] * values.at((p, c))

                    builder.store(sums[j * width + c, i], _sum(lowering, dtype, term, *bounds, chains))
        present = build.minimum(_BLOCK, columns - left) if columns % _BLOCK else build.const(_BLOCK)
        with builder.when(build.ne(probes[s], probes[s])), builder.loop("j_nan", 0, present) as j:
            with builder.loop("i_nan", 0, strip) as i:
                _spread_nan(lowering, sums[j, i], lambda k: packed[s, k, i], depth, rows, starts, (left + j) // width)
        if transposed:
            with loop("j_out", 0, present) as j, loop("i_out", 0, height(s), lanes=lanes) as i:
                builder.store(result[left + j, s * strip + i], sums[j, i])
        else:
            _transposing(
                lowering, "out", present, height(s), lanes, lambda j, i: (result[s * strip + i, left + j], sums[j, i])
            )
    return lowering.view(result)


def _transposing(
    lowering: Lowering, name: str, rows: Expr, length: Expr, lanes: int, copy: Callable[[Expr, Expr], tuple[Load, Expr]]
) -> None:
    """Copy rows into columns. Only whole vectors of rows can be transposed in registers, so the rest go apart."""
    loop, groups = partial(_marked_loop, lowering), rows // lanes
    with loop(f"group_{name}", 0, groups) as group, loop(f"lane_{name}", 0, lanes, lanes=lanes) as lane:
        with loop(f"along_{name}", 0, length) as along:
            lowering.builder.store(*copy(group * lanes + lane, along))
    with loop(f"rest_{name}", groups * lanes, rows) as row, loop(f"along_rest_{name}", 0, length) as along:
        lowering.builder.store(*copy(row, along))


@contextmanager
def _marked_loop(lowering: Lowering, label: str, start: Expr | int, stop: Expr | int, **marks: Any) -> Iterator[Expr]:
    builder = lowering.builder
    var, bounds = builder.var(label), (build.index(start), build.index(stop))
    with builder.scope(lambda body: For(var, *bounds, body, 1, label, builder.location, **marks)):
        yield var


def _sum(lowering: Lowering, dtype: DType, term: Callable[[Expr], Expr], begin: Expr, end: Expr, chains: int) -> Expr:
    """Several `chains` of partial sums hide the latency of addition, where there are no other sums to do that."""
    builder, rounds = lowering.builder, (end - begin) // chains
    if chains == 1:
        return lowering.fold("add", dtype, (end - begin,), ("p",), lambda at: term(begin + at[0]))
    partials = builder.allocate("partial", dtype, (chains,))
    with _marked_loop(lowering, "chain", 0, chains, unroll=chains) as chain:
        total = lowering.fold("add", dtype, (rounds,), ("p",), lambda at: term(begin + at[0] * chains + chain))
        builder.store(partials[chain], total)
    rest = begin + rounds * chains
    total = lowering.fold("add", dtype, (end - rest,), ("p_rest",), lambda at: term(rest + at[0]))
    return sum((partials[chain] for chain in range(chains)), total)


def _bounds(lowering: Lowering, starts: Lazy, column: Expr) -> tuple[Expr, Expr]:
    """Where the entries of a column begin and end."""
    begin, end = (lowering.builder.let("bound", build.cast(starts.at((column + n,)), INDEX)) for n in (0, 1))
    return begin, end


def _spread_nan(
    lowering: Lowering, total: Load, factor: Callable[[Expr], Expr], depth: Expr, rows: Lazy, starts: Lazy, column: Expr
) -> None:
    """A sum is NaN if more of its factors are not finite than the column's entries have met."""
    builder = lowering.builder

    def unbounded(k: Expr) -> Expr:
        return build.cast(~build.lt(build.op("abs", factor(build.cast(k, INDEX))), inf), INDEX)

    begin, end = _bounds(lowering, starts, column)
    present = lowering.fold("add", INDEX, (depth,), ("k_nan",), lambda at: unbounded(at[0]))
    met = lowering.fold("add", INDEX, (end - begin,), ("p_nan",), lambda at: unbounded(rows.at((begin + at[0],))))
    builder.store(total, build.where(build.lt(met, present), nan, total))
