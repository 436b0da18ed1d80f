"""Operators along an axis: reductions, running totals, softmax and sorting."""

from __future__ import annotations

import math
from typing import Any

from polyc.frontend.onnx.registry import Call, choose, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.values import apply
from polyc.ir import INDEX, DType

_PLAIN = {f"Reduce{name}": f"reduce_{name.lower()}" for name in ("Sum", "Prod", "Max", "Min", "Mean")}


@converter(*_PLAIN, "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
def reduce(call: Call, x: Tensor, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Tensor:
    folded = sorted({shapes.axis_in(axis, x.ndim) for axis in call.integers(axes)})
    if not folded and not noop_with_empty_axes:
        folded = list(range(x.ndim))

    def total(terms: Tensor, op: str = "reduce_sum", keep: bool = bool(keepdims)) -> Tensor:
        return apply(op, terms, axes=folded, keepdims=keep) if folded else terms

    if call.op_type in _PLAIN:
        return total(x, _PLAIN[call.op_type])
    wide = x.astype(computing_type(x.dtype))
    if call.op_type in ("ReduceL1", "ReduceSumSquare"):
        return total(abs(wide) if call.op_type == "ReduceL1" else wide * wide).astype(x.dtype)
    real = wide if x.dtype.is_float else x.astype(DType.FLOAT64)
    if call.op_type == "ReduceL2":
        return apply("sqrt", total(real * real)).astype(x.dtype)
    if call.op_type == "ReduceLogSum":
        return apply("log", total(real)).astype(x.dtype)
    peak = total(real, "reduce_max", True)
    shift = apply("where", abs(peak) < math.inf, peak, 0)
    logarithm = apply("log", total(apply("exp", real - shift)))
    return (logarithm + shift.reshape(logarithm.extents)).astype(x.dtype)


@converter("ArgMax", "ArgMin")
def arg_reduce(call: Call, x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
    return apply(call.op_type.lower(), x, axis=axis, keepdims=bool(keepdims), last=bool(select_last_index))


@converter("CumSum", "CumProd", wide=True)
def cumulative(call: Call, x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    along = shapes.axis_in(call.number(axis), x.ndim)
    return apply(call.op_type.lower(), x, axis=along, exclusive=bool(exclusive), reverse=bool(reverse))


@converter("Softmax", "LogSoftmax", "Hardmax")
def softmax(call: Call, x: Tensor, *, axis: int) -> Tensor:
    """Before version 13, all the axes from `axis` on count as one."""
    axis = shapes.axis_in(axis, x.ndim)
    merged = call.version < 13 and axis < x.ndim - 1
    rows = x.reshape(*x.extents[:axis], shapes.volume(x.extents[axis:])) if merged else x
    if call.op_type == "Hardmax":
        winner = apply("argmax", rows, axis=axis, keepdims=True)
        result = apply("eq", call.iota(rows.extents, axis), winner).astype(x.dtype)
    elif call.op_type == "Softmax" and x.dtype is DType.FLOAT16:
        # The standard's function body, which rounds each step. Its tests allow less than the difference that makes.
        weights = apply("exp", rows - rows.max(axis, keepdims=True))
        result = weights / weights.sum(axis, keepdims=True)
    else:
        result = apply("softmax" if call.op_type == "Softmax" else "log_softmax", rows, axis=axis)
    return result.reshape(x.extents) if merged else result


@converter("LpNormalization", wide=True)
def lp_normalization(call: Call, x: Tensor, *, axis: int, p: int) -> Tensor:
    squared = choose("p", p, {1: False, 2: True})
    norm = apply("sqrt", (x * x).sum(axis, keepdims=True)) if squared else abs(x).sum(axis, keepdims=True)
    return apply("where", apply("eq", norm, 0), 0, x / norm)


@converter("TopK")
def top_k(call: Call, x: Tensor, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    (count,) = call.sizes(k if isinstance(k, Tensor) else [k])
    return apply("top_k", x, k=count, axis=axis, largest=bool(largest))


@converter("Unique")
def unique(call: Call, x: Tensor, *, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    """Sort the slices, and find where each run of equal ones starts."""
    x, axis = (x.reshape(shapes.volume(x.extents)), 0) if axis is None else (x, shapes.axis_in(axis, x.ndim))
    length, others = x.extents[axis], shapes.replaced(range(x.ndim), axis)
    rows = x.transpose(axis, *others).reshape(length, shapes.volume(x.extents[n] for n in others))
    positions = order = call.iota([length])
    for column in reversed(range(call.static(rows.extents[1]))):
        order = order[apply("argsort", rows[:, column][order], axis=0)]
    here, before = rows[order], rows[order[apply("max", positions - 1, 0)]]
    differs = apply("ne", here, before) & (apply("eq", here, here) | apply("eq", before, before))
    is_start = apply("eq", positions, 0) | differs.any(1)
    count = call.count(is_start.sum())
    starts = apply("true_positions", is_start, count=count)
    run = apply("cumsum", is_start.astype(INDEX), axis=0) - 1
    inverse = apply("scatter_nd", positions, run, order)
    first, counts = order[starts], apply("concat", starts, call.scalar(length)[None], axis=0)[1:] - starts
    if not sorted:
        appearance = apply("argsort", first, axis=0)
        first, counts, inverse = first[appearance], counts[appearance], apply("argsort", appearance, axis=0)[inverse]
    return apply("gather", x, first, axis=axis), first, inverse, counts
