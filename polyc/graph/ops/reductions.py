"""Reductions along axes. The result has the operand's type."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Indices, Lazy, Lowering, computing_type
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.values import Value, apply
from polyc.ir import BOOL, DType, Expr, build
from polyc.ir.operations import OPERATIONS, identity

#: Operator -> the operation of the loop IR that combines two elements, and NumPy's.
COMBINERS: dict[str, tuple[str, np.ufunc]] = {
    "reduce_sum": ("add", np.add),
    "reduce_prod": ("mul", np.multiply),
    "reduce_max": ("max", np.maximum),
    "reduce_min": ("min", np.minimum),
    "reduce_any": ("or", np.bitwise_or),
    "reduce_all": ("and", np.bitwise_and),
}


def _combiner(op: str, dtype: DType) -> str:
    combiner = COMBINERS[op][0]
    return {"max": "or", "min": "and"}.get(combiner, combiner) if dtype is BOOL else combiner


def _lower(op: str, lowering: Lowering, x: Lazy, *, axes: Sequence[int], keepdims: bool = False) -> Lazy:
    """Over no elements the result is the identity: 0, 1, or the least or greatest value."""
    combiner, folded = _combiner(op, x.dtype), sorted(shapes.axes_in(axes, x.ndim))
    if x.dtype.kind not in OPERATIONS[combiner].kinds:
        raise UnsupportedError(f"{op} does not take elements of type {x.dtype}")
    kept = [axis for axis in range(x.ndim) if keepdims or axis not in folded]
    labels = x.labels or [f"ax{axis}" for axis in range(x.ndim)]

    def element(at: Indices) -> Expr:
        def term(inner: Indices) -> Expr:
            position = dict(zip(kept, at)) | dict(zip(folded, inner))
            return x.at([position[axis] for axis in range(x.ndim)])

        return lowering.fold(combiner, x.dtype, [x.extents[n] for n in folded], [labels[n] for n in folded], term)

    shape = [build.ONE if axis in folded else x.extents[axis] for axis in kept]
    names = [f"{labels[axis]}_kept" if axis in folded else labels[axis] for axis in kept]
    return lowering.lazy(x.dtype, shape, element, names, emits=True)


def _reference(op: str, x: np.ndarray, *, axes: Sequence[int], keepdims: bool = False) -> np.ndarray:
    dtype = computing_type(DType.of(x.dtype))
    initial = 0 if op == "reduce_sum" else identity(_combiner(op, dtype), dtype)
    return COMBINERS[op][1].reduce(x.astype(dtype.numpy), tuple(axes), dtype.numpy, keepdims=keepdims, initial=initial)


for _op in COMBINERS:
    primitive(_op, Kind.REDUCTION, partial(_reference, _op))(partial(_lower, _op))


@composite("reduce_mean")
def reduce_mean(x: Value, *, axes: Sequence[int], keepdims: bool = False) -> Any:
    """The mean of integers is truncated."""
    count = shapes.volume(x.extents[axis] for axis in shapes.axes_in(axes, x.ndim))
    total = apply("reduce_sum", x.astype(computing_type(x.dtype)), axes=axes, keepdims=keepdims)
    return apply("div" if x.dtype.is_float else "truncdiv", total, count).astype(x.dtype)
