"""The primitives of the NumPy table, as graph operators.

A primitive that is missing here, or is called with other arguments, or returns NotImplemented, becomes a node of loops.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.numpy.arrangement import is_stable
from polyc.frontend.numpy.table import SIZE_FROM_DATA
from polyc.frontend.trace.operands import Weak, leaves, plain, sample
from polyc.frontend.trace.ufuncs import narrowed
from polyc.graph import shapes
from polyc.graph.ops.lazy import computing_type
from polyc.graph.probes import REJECTS_WIDE_INT, pad_value
from polyc.graph.values import Value, apply, common_type, converted, element_type, promoted, summing_type
from polyc.ir import BOOL, INDEX, DType, build

Axes = int | Sequence[int] | None


def as_arrays(*operands: Any) -> list[Any]:
    """In their common type, where a Python number counts as the array that NumPy would make of it."""
    arrays = [np.asarray(x) if type(x) in (int, float) else x for x in operands]
    return converted(arrays, common_type(*arrays))


def _adapted(function: Any, operands: Sequence[Any]) -> tuple[list[Any], DType]:
    """The operands with each Python number in their common type, and that type. An int wraps if NumPy lets it."""
    dtype = common_type(*map(sample, operands))
    wraps = function is not np.clip and not REJECTS_WIDE_INT[function] and dtype.is_integer
    return [dtype.normalize(x) if wraps and type(x) is int else narrowed(x, dtype, wraps) for x in operands], dtype


def _along(a: Value, axis: int | None) -> tuple[Any, int]:
    return (a.reshape(shapes.volume(a.extents)), 0) if axis is None else (a, shapes.axis_in(axis, a.ndim))


# Element-wise


def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        raise UnsupportedError(f"np.where of a condition alone cannot be traced: {SIZE_FROM_DATA}")
    condition, (arms, dtype) = plain(condition), _adapted(np.where, (x, y))
    context = next((value.context for value in (condition, *arms) if isinstance(value, Value)), None)
    arms = converted(arms, dtype, context)
    return apply("where", *converted((condition,), BOOL, context), *arms)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a = plain(a)
    given = {"max": min if a_min is None else a_min, "min": max if a_max is None else a_max}
    bounds = {op: bound for op, bound in given.items() if bound is not None}
    if common_type(a).is_integer and not REJECTS_WIDE_INT[np.clip]:
        bounds = {op: _reachable(op, bound, common_type(a)) for op, bound in bounds.items()}
    result, *limits = converted(*_adapted(np.clip, (a, *bounds.values())))
    if not limits and result.dtype is BOOL:
        raise UnsupportedError("booleans cannot be clipped without a bound")
    for op, limit in zip(bounds, limits):
        result = promoted(op, result, limit)
    return result


def _reachable(op: str, bound: Any, dtype: DType) -> Any:
    """A Python int beyond the range of an integer type bounds nothing, and nor does the end of that range."""
    end, tighter = (dtype.limits[0], max) if op == "max" else (dtype.limits[1], min)
    if isinstance(bound, Weak) and bound.tensor.dtype is INDEX and end <= INDEX.limits[1]:
        return Weak(apply(op, bound.tensor, end))
    return tighter(bound, end) if type(bound) is int else bound


# Creation


def _array(a: Any, dtype: Any = None, *, copy: Any = None, order: Any = None) -> Any:
    if isinstance(a, tuple | list):
        return NotImplemented
    dtype = element_type(plain(a).dtype if dtype is None else dtype)
    return narrowed(a, dtype).astype(dtype)


def _ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    x = _array(a, dtype)
    return x if x is NotImplemented or x.ndim else x.reshape(1)


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    a = plain(a)
    if not isinstance(a, Value):
        return NotImplemented
    dtype = element_type(dtype or a.dtype)
    if isinstance(fill_value, Value | Weak):
        return _full(a.extents, fill_value, dtype)
    if np.ndim(fill_value):
        return a.context.constant(np.asarray(fill_value).astype(dtype.numpy)).broadcast_to(a.extents)
    return a.context.apply("full", shape=a.extents, value=np.full((), fill_value, dtype.numpy).item(), dtype=dtype)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if not isinstance(plain(fill_value), Value) or any(isinstance(plain(size), Value) for size in leaves(shape)):
        return NotImplemented
    dtype = element_type(dtype or plain(fill_value).dtype)
    return _broadcast_to(narrowed(fill_value, dtype, not REJECTS_WIDE_INT[np.full]).astype(dtype), shape)


def _broadcast_to(array: Value, shape: Any) -> Any:
    return array.broadcast_to(list(shape) if isinstance(shape, tuple | list | np.ndarray) else [shape])


def _zeros_like(a: Value, dtype: Any = None) -> Any:
    return _full_like(a, 0, dtype)


# Copies


def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    if isinstance(arrays, Value):
        return NotImplemented
    parts = converted(*_adapted(np.concatenate, arrays))
    if axis is None:
        parts, axis = [_along(part, None)[0] for part in parts], 0
    return apply("concat", *parts, axis=shapes.axis_in(plain(axis), parts[0].ndim))


def _pad(array: Value, pad_width: Any, mode: str = "constant", constant_values: float = 0) -> Any:
    if isinstance(constant_values, Value):
        raise UnsupportedError("constant_values must be a constant")
    pads = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    return apply("pad", array, pads=pads, mode=mode, value=pad_value(array.dtype.numpy, constant_values))


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    (a,) = converted((a,), common_type(a), (a if isinstance(a, Value) else indices).context)
    a, axis = _along(a, axis)
    (picks,) = converted((indices,), INDEX if common_type(indices) is BOOL else common_type(indices), a.context)
    return apply("gather", a, picks, axis=axis)


# Reductions


def _reduce(name: str, a: Value, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    method = getattr(Value, name)
    return method(a, axis, keepdims) if dtype is None else method(a.astype(dtype), axis, keepdims).astype(dtype)


def _var(a: Value, axis: Axes = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    if dtype is not None:
        return NotImplemented
    centered = a - a.mean(axis, keepdims=True)
    count = shapes.volume(a.extents[n] for n in shapes.axes_in(axis, a.ndim))
    total = (centered * centered).sum(axis, keepdims)
    freedom = build.maximum(count - ddof, 0) if ddof else count
    return apply("div", total.astype(computing_type(total.dtype)), freedom).astype(total.dtype)


def _arg_reduce(op: str, a: Value, axis: int | None = None, *, keepdims: bool = False) -> Any:
    x, along = _along(a, axis)
    result = apply(op, x, axis=along, keepdims=keepdims)
    return result.reshape([1] * a.ndim) if keepdims and axis is None else result


def _running(op: str, a: Value, axis: int | None = None, dtype: Any = None) -> Any:
    x, along = _along(a, axis)
    x = x.astype(dtype or summing_type(a.dtype))
    return apply(op, x, axis=along, **({"rounding": x.dtype} if x.dtype.is_storage_only else {}))


def _argsort(a: Value, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """The operator is stable. Only NumPy's own routine breaks ties as its default sort does."""
    x, along = _along(a, axis)
    return apply("argsort", x, axis=along) if is_stable(kind, stable) else NotImplemented


def _sort(a: Value, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    x, along = _along(a, axis)
    return apply("gather_elements", x, apply("argsort", x, axis=along), axis=along)


def _result_type(*given: Any) -> np.dtype:
    return np.result_type(*(x.dtype.numpy if isinstance(x, Value) else sample(x) for x in given))


#: In these a Python number takes the type of the arrays, so they get `Weak` tensors. The others make an array of it.
ADAPTING: dict[Any, Callable[..., Any]] = {
    np.where: where,
    np.clip: _clip,
    np.concatenate: _concatenate,
    np.full: _full,
    np.full_like: _full_like,
    np.result_type: _result_type,
    np.ascontiguousarray: _ascontiguousarray,
    **dict.fromkeys((np.array, np.asarray, np.asanyarray), _array),
}

PRIMITIVES: dict[Any, Callable[..., Any]] = {
    **ADAPTING,
    np.real: lambda val: val,
    np.imag: _zeros_like,
    np.empty_like: _zeros_like,
    np.zeros_like: _zeros_like,
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
    np.copy: lambda a, order=None: a,
    np.astype: lambda x, dtype, copy=True: x.astype(dtype),
    np.reshape: lambda a, shape: a.reshape(shape),
    np.ravel: lambda a: a.reshape(-1),
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.broadcast_to: _broadcast_to,
    np.pad: _pad,
    np.take: _take,
    **{getattr(np, name): partial(_reduce, name) for name in ("sum", "prod", "mean", "max", "min", "any", "all")},
    np.amax: partial(_reduce, "max"),
    np.amin: partial(_reduce, "min"),
    np.var: _var,
    np.argmax: partial(_arg_reduce, "argmax"),
    np.argmin: partial(_arg_reduce, "argmin"),
    np.argsort: _argsort,
    np.sort: _sort,
    np.cumsum: partial(_running, "cumsum"),
    np.cumprod: partial(_running, "cumprod"),
    np.einsum: lambda equation, *operands, optimize=False: apply("einsum", *as_arrays(*operands), equation=equation),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: shapes.plain(shapes.volume(a.extents[n] for n in shapes.axes_in(axis, a.ndim))),
    np.iscomplexobj: lambda x: False,
}
