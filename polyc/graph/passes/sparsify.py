"""A product with a constant that is mostly zeros skips them, where the cost model says that this is faster.

before:  y = matmul(x, W)
after:   y = sparse_matmul(x, Values, Rows, Starts)
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from polyc.graph.cost import Costs
from polyc.graph.dag import Node, Tensor
from polyc.graph.ops.sparse import dense
from polyc.graph.passes.engine import Rule, frozen_constant, rebuilt
from polyc.graph.values import apply
from polyc.ir import DType

_SAMPLES = 512
#: Cycles from one multiply-add to the next on the same sum, and to move one element through a transposition.
_LATENCY, _TRANSPOSITION = 4, 1


@dataclass(frozen=True)
class Entries:
    """The elements of a matrix that are not zero."""

    shape: tuple[int, int]
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def transposed(self) -> Entries:
        return Entries((self.shape[1], self.shape[0]), self.columns, self.rows, self.values)

    def compressed(self, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(values, rows, starts), with blocks of `width` neighbours in a row stored whole."""
        depth, panels = self.shape[0], -(-self.shape[1] // width)
        blocks, block_of = np.unique(self.columns // width * depth + self.rows, return_inverse=True)
        values = np.zeros((len(blocks), width), self.values.dtype)
        values[block_of, self.columns % width] = self.values
        starts = np.searchsorted(blocks, np.arange(panels + 1) * depth)
        return values, (blocks % depth).astype(np.uint16 if depth <= 1 << 16 else np.int32), starts.astype(np.int64)


def rules(costs: Costs, strict: bool) -> tuple[Rule, ...]:
    def skip_zeros(node: Node) -> Any:
        """The constant may be either operand. A sparse one that is too full to gain becomes dense.

        before:  y = matmul(x[2, 8, 64], W)
        after:   s = sparse_matmul(reshape(x, (16, 64)), Values, Rows, Starts)
                 y = reshape(s, (2, 8, N))
        """
        for side in (1, 0):
            weights, x = node.inputs[side], node.inputs[1 - side]
            if weights.dtype not in (DType.FLOAT32, DType.FLOAT64) or x.ndim > 2 and side == 0:
                continue
            if (entries := _entries(weights)) is not None:
                return _product(node, side, entries if side else entries.transposed(), costs, strict)
        return None

    return (Rule(("matmul",), skip_zeros),)


def _product(node: Node, side: int, entries: Entries, costs: Costs, strict: bool) -> Any:
    graph, x, (depth, columns) = node.output.context, node.inputs[1 - side], entries.shape
    count, lanes = costs.elements(x.extents) // depth, costs.machine.lanes(x.dtype.size)
    weight_cycles = x.dtype.size * costs.machine.frequency / costs.machine.caches[-1].bandwidth
    # The dense product is bound by its multiply-adds, or with few rows by reading the weights.
    least, best = depth * columns * max(count / (2 * lanes), weight_cycles), None
    lanes = lanes if count > 1 else 1
    for width in (1, 2, 4):
        parts = entries.compressed(width)
        for vectors in range(1, min(8, costs.machine.vector_registers * 3 // 4 // width) + 1):
            strip = vectors * lanes
            if vectors > 1 and not costs.stays_in_cache(depth * strip * x.dtype.size, 1):
                break
            chains = 1 if strict or width > 1 else max(1, _LATENCY // vectors)
            # Each vector of x is loaded once for each entry, from beyond the first cache.
            each = max(vectors + width / 2, vectors * width / 2, _LATENCY / chains, 2)
            cycles = -(-count // strip) * (len(parts[1]) * each + strip * (depth + columns) * _TRANSPOSITION)
            if cycles < least:
                least, best = cycles, (parts, vectors, chains)
    if best is None:
        if node.inputs[side].array is not None:
            return None
        matrix = dense(*entries.compressed(1), shape=entries.shape)
        return rebuilt(node, *((x, frozen_constant(graph, matrix)) if side else (frozen_constant(graph, matrix.T), x)))
    x = x.reshape(-1, depth) if side else x.reshape(depth, -1)
    constants = [frozen_constant(graph, part) for part in best[0]]
    tile = {"lanes": lanes, "vectors": best[1], "chains": best[2]}
    result = apply("sparse_matmul", x, *constants, columns=columns, transposed=not side, **tile)
    return result.reshape(node.output.extents)


def _entries(matrix: Tensor) -> Entries | None:
    """None unless it is a constant matrix of which half or more is zero."""
    if matrix.ndim != 2 or 0 in matrix.shape:
        return None
    if matrix.op == "transpose":
        found = _entries(matrix.node.inputs[0])
        return found and found.transposed()
    if matrix.op == "sparse":
        values, rows, starts = (part.node.attributes["value"] for part in matrix.node.inputs)
        columns = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return Entries(matrix.node.attributes["shape"], rows.astype(np.int64), columns, values[:, 0])
    array = matrix.array
    if array is None or np.count_nonzero(array.flat[:: array.size // _SAMPLES | 1]) > min(array.size, _SAMPLES) * 0.6:
        return None
    rows, columns = np.nonzero(array)
    return Entries(array.shape, rows, columns, array[rows, columns]) if 2 * len(rows) <= array.size else None
