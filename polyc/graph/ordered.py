"""NumPy's functions that depend on the order of elements. An axis of None means the flattened tensor."""

from __future__ import annotations

from functools import partial
from typing import Any

from polyc.graph import shapes
from polyc.graph.values import Value, apply, converted, summing_type
from polyc.ir import INDEX


def _along(a: Value, axis: int | None) -> tuple[Any, int]:
    return (a.reshape(shapes.volume(a.extents)), 0) if axis is None else (a, shapes.axis_in(axis, a.ndim))


def _arg_reduce(op: str, a: Value, axis: int | None = None, *, keepdims: bool = False) -> Any:
    x, along = _along(a, axis)
    result = apply(op, x, axis=along, keepdims=keepdims)
    return result.reshape([1] * a.ndim) if keepdims and axis is None else result


def _running(op: str, a: Value, axis: int | None = None, dtype: Any = None) -> Any:
    x, along = _along(a, axis)
    x = x.astype(dtype or summing_type(a.dtype))
    return apply(op, x, axis=along, **({"rounding": x.dtype} if x.dtype.is_storage_only else {}))


argmax, argmin = partial(_arg_reduce, "argmax"), partial(_arg_reduce, "argmin")
cumsum, cumprod = partial(_running, "cumsum"), partial(_running, "cumprod")


def argsort(a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    """Always stable."""
    x, along = _along(a, axis)
    return apply("argsort", x, axis=along)


def sort(a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    return take_along_axis(a, argsort(a, axis), axis)


def take_along_axis(a: Value, indices: Any, axis: int | None = -1) -> Any:
    x, along = _along(a, axis)
    (picks,) = converted([indices], INDEX, x.context)
    others = [
        x.context.apply("iota", shape=shapes.replaced([1] * x.ndim, n, x.extents[n]), axis=n) for n in range(x.ndim)
    ]
    return apply("gather_nd", x, *shapes.replaced(others, along, picks))


def top_k(x: Value, k: int, axis: int = -1, *, largest: bool = True) -> Any:
    """The k extreme elements in order, and their positions."""
    return apply("top_k", x, k=k, axis=axis, largest=largest)
