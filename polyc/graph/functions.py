"""Operators as functions with NumPy's conventions: promotion, negative axes, and numbers or arrays as operands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops.lazy import computing_type
from polyc.graph.probes import REJECTS_WIDE_INT, pad_value
from polyc.graph.values import Value, apply, common_type, converted, promoted
from polyc.ir import BOOL, DType, build

Axes = int | Sequence[int] | None


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    context = next((x.context for x in (condition, then, otherwise) if isinstance(x, Value)), None)
    dtype = common_type(then, otherwise)
    arms = converted([wrapped_by(np.where, arm, dtype) for arm in (then, otherwise)], dtype, context)
    return apply("where", *converted((condition,), BOOL, context), *arms)


def wrapped_by(function: Any, value: Any, dtype: DType) -> Any:
    """A Python int within this integer type, if NumPy's function lets it wrap."""
    wraps = type(value) is int and dtype.is_integer and not REJECTS_WIDE_INT[function]
    return dtype.normalize(value) if wraps else value


def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    if common_type(x).is_integer and not REJECTS_WIDE_INT[np.clip]:
        # A Python int beyond the type's range bounds nothing.
        low, high = common_type(x).limits
        min = low if type(min) is int and min < low else min
        max = high if type(max) is int and max > high else max
    given = [operand for operand in (x, min, max) if operand is not None]
    x, *bounds = converted(given, common_type(*given))
    if not bounds and x.dtype is BOOL:
        raise UnsupportedError("booleans cannot be clipped without a bound")
    x = x if min is None else promoted("max", x, bounds[0])
    return x if max is None else promoted("min", x, bounds[-1])


def var(x: Value, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    centered = x - x.mean(axis, keepdims=True)
    count = shapes.volume(x.extents[n] for n in shapes.axes_in(axis, x.ndim))
    total = (centered * centered).sum(axis, keepdims)
    freedom = build.maximum(count - ddof, 0) if ddof else count
    return apply("div", total.astype(computing_type(total.dtype)), freedom).astype(total.dtype)


def std(x: Value, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return apply("sqrt", var(x, axis, ddof=ddof, keepdims=keepdims))


def _as_arrays(*operands: Any) -> list[Any]:
    """In their common type, where a Python number counts as the array that NumPy would make of it."""
    arrays = [np.asarray(x) if type(x) in (int, float) else x for x in operands]
    return converted(arrays, common_type(*arrays))


def dot(a: Any, b: Any) -> Any:
    a, b = _as_arrays(a, b)
    return a * b if not a.ndim or not b.ndim else a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def outer(a: Any, b: Any) -> Any:
    a, b = _as_arrays(a, b)
    return a.reshape(-1, 1) * b.reshape(1, -1)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = _as_arrays(a, b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = shapes.axes_in(left, a.ndim), shapes.axes_in(right, b.ndim)
    if len(left) != len(right):
        raise ShapeError(f"cannot sum {len(left)} axes against {len(right)}")
    first = [f"k{left.index(axis)}" if axis in left else f"i{axis}" for axis in range(a.ndim)]
    second = [f"k{right.index(axis)}" if axis in right else f"j{axis}" for axis in range(b.ndim)]
    result, summed = [label for label in first + second if label[0] != "k"], [f"k{n}" for n in range(len(left))]
    return apply("contract", a, b, first=first, second=second, result=result, summed=summed)


def expand_dims(x: Value, axis: int | Sequence[int]) -> Any:
    rank = x.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    new, sizes = shapes.axes_in(axis, rank), iter(x.extents)
    return x.reshape([1 if n in new else next(sizes) for n in range(rank)])


def squeeze(x: Value, axis: Axes = None) -> Any:
    units = [n for n, size in enumerate(x.shape) if size == 1]
    dropped = units if axis is None else shapes.axes_in(axis, x.ndim)
    if not {*dropped} <= {*units}:
        raise ShapeError(f"axis {axis} of shape {shapes.describe(x.extents)} does not have extent 1")
    return x.reshape([size for n, size in enumerate(x.extents) if n not in dropped])


def moveaxis(x: Value, source: int | Sequence[int], destination: int | Sequence[int]) -> Any:
    moved = dict(zip(shapes.axes_in(destination, x.ndim), shapes.axes_in(source, x.ndim), strict=True))
    rest = (axis for axis in range(x.ndim) if axis not in moved.values())
    return x.transpose([moved[axis] if axis in moved else next(rest) for axis in range(x.ndim)])


def flip(x: Value, axis: Axes = None) -> Any:
    return x[tuple(slice(None, None, -1 if n in shapes.axes_in(axis, x.ndim) else 1) for n in range(x.ndim))]


def concat(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    dtype = common_type(*arrays)
    parts = converted([wrapped_by(np.concatenate, x, dtype) for x in arrays], dtype)
    if axis is None:
        parts, axis = [part.reshape(shapes.volume(part.extents)) for part in parts], 0
    return apply("concat", *parts, axis=shapes.axis_in(axis, parts[0].ndim))


def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return concat([expand_dims(part, axis) for part in _as_arrays(*arrays)], axis)


def _at_least(rank: int, x: Value) -> Any:
    return x if x.ndim >= rank else x.reshape((1,) * (rank - x.ndim) + x.extents)


def hstack(arrays: Sequence[Any]) -> Any:
    parts = [_at_least(1, part) for part in _as_arrays(*arrays)]
    return concat(parts, 1 if parts[0].ndim > 1 else 0)


def vstack(arrays: Sequence[Any]) -> Any:
    return concat([_at_least(2, part) for part in _as_arrays(*arrays)])


def split(x: Value, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Any]:
    """Into so many equal parts, or at these positions."""
    axis = shapes.axis_in(axis, x.ndim)
    if isinstance(indices_or_sections, int | np.integer):
        count = int(indices_or_sections)
        size = shapes.quotient([x.extents[axis]], shapes.extents([count]))
        if size is None:
            raise ShapeError(f"axis {axis} of shape {shapes.describe(x.extents)} does not split into {count} parts")
        cuts: list[Any] = [size * part for part in range(1, count)]
    else:
        cuts = list(indices_or_sections)
    return [x[(slice(None),) * axis + (slice(a, b),)] for a, b in zip([None, *cuts], [*cuts, None])]


def repeat(x: Value, repeats: int, axis: int | None = None) -> Any:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, shapes.axis_in(axis, x.ndim))
    size = x.extents[axis]
    spread = expand_dims(x, axis + 1).broadcast_to(shapes.replaced(x.extents, axis, size, repeats))
    return spread.reshape(shapes.replaced(x.extents, axis, size * repeats))


def tile(x: Value, reps: int | Sequence[int]) -> Any:
    counts = tuple(reps) if isinstance(reps, Sequence) else (reps,)
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, shapes.extents([1] * (len(counts) - x.ndim)) + x.extents))
    spread = x.reshape([n for _, size in pairs for n in (1, size)]).broadcast_to([n for pair in pairs for n in pair])
    return spread.reshape([size * count for count, size in pairs])


def pad(x: Value, pad_width: Any, mode: str = "constant", constant_values: float = 0) -> Any:
    pads = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    return apply("pad", x, pads=pads, mode=mode, value=pad_value(x.dtype.numpy, constant_values))


def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    (x,) = converted((x,), common_type(x), (x if isinstance(x, Value) else indices).context)
    x, axis = (x.reshape(-1), 0) if axis is None else (x, shapes.axis_in(axis, x.ndim))
    return apply("gather", x, indices if isinstance(indices, Value) else np.asarray(indices), axis=axis)


def tril(x: Value, k: int = 0) -> Any:
    return where(_diagonal_number(x) <= k, x, x.dtype.normalize(0))


def triu(x: Value, k: int = 0) -> Any:
    return where(_diagonal_number(x) >= k, x, x.dtype.normalize(0))


def _diagonal_number(x: Value) -> Any:
    shape = x.extents[-2:] if x.ndim > 1 else x.extents * 2
    return reduce(Value.__sub__, (x.context.apply("iota", shape=shape, axis=axis) for axis in (1, 0)))


def conv(
    x: Value, w: Any, bias: Any = None, *, strides: Any = 1, pads: Any = 0, dilations: Any = 1, groups: int = 1
) -> Any:
    """x[n, ci, *space] with w[co, ci / groups, *kernel]. `pads` is a number, one for each axis, or a pair for each."""
    x, w = converted((x, w), common_type(x, w))
    result = apply("conv", x, w, groups=groups, **_window(x, strides, pads, dilations))
    return result if bias is None else result + bias.reshape(-1, *[1] * (x.ndim - 2))


def conv_transpose(
    x: Value, w: Any, bias: Any = None, *, strides: Any = 1, pads: Any = 0, dilations: Any = 1, groups: int = 1
) -> Any:
    """The transpose of `conv`, with w[ci, co / groups, *kernel]. `pads` cut the result."""
    x, w = converted((x, w), common_type(x, w))
    result = apply("conv_transpose", x, w, groups=groups, **_window(x, strides, pads, dilations))
    return result if bias is None else result + bias.reshape(-1, *[1] * (x.ndim - 2))


def max_pool(x: Value, kernel: Any, *, strides: Any = None, pads: Any = 0, dilations: Any = 1) -> Any:
    """x is [n, c, *space]. The strides default to the kernel."""
    return apply("max_pool", x, kernel=_each(kernel, x), **_window(x, strides or kernel, pads, dilations))


def avg_pool(x: Value, kernel: Any, *, strides: Any = None, pads: Any = 0, count_pads: bool = False) -> Any:
    """Like `max_pool`. Padding counts in the divisor only with `count_pads`."""
    return apply(
        "avg_pool", x, kernel=_each(kernel, x), count_pads=count_pads, **_window(x, strides or kernel, pads, 1)
    )


def _each(value: Any, x: Value) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Sequence) else (value,) * (x.ndim - 2)


def _window(x: Value, strides: Any, pads: Any, dilations: Any) -> dict[str, Any]:
    pairs = [pad if isinstance(pad, Sequence) else (pad, pad) for pad in _each(pads, x)]
    return {"strides": _each(strides, x), "pads": pairs, "dilations": _each(dilations, x)}


def softmax(x: Value, axis: int = -1) -> Any:
    return apply("softmax", x, axis=axis)


def log_softmax(x: Value, axis: int = -1) -> Any:
    return apply("log_softmax", x, axis=axis)


def gelu(x: Value, approximate: bool = False) -> Any:
    """x Φ(x), or with `approximate` its usual form with tanh."""
    return apply("gelu", x, approximate=approximate)


def layer_norm(x: Value, scale: Any = None, bias: Any = None, *, axis: Axes = -1, epsilon: float = 1e-5) -> Any:
    """Mean 0 and variance 1 along `axis`; then `scale` and `bias`, which broadcast."""
    parameters = [] if scale is None and bias is None else [1 if scale is None else scale]
    parameters += [] if bias is None else [bias]
    return apply("layer_norm", x, *parameters, axes=shapes.axes_in(axis, x.ndim), epsilon=epsilon)


def batch_norm(
    x: Value, scale: Any, bias: Any, mean: Any, variance: Any, *, epsilon: float = 1e-5, axis: int = 1
) -> Any:
    """Normalization by stored statistics, each a vector along `axis`."""
    return apply("batch_norm", x, scale, bias, mean, variance, epsilon=epsilon, axis=axis)


def attention(
    query: Any, key: Any, value: Any, mask: Any = None, *, scale: float | None = None, causal: bool = False
) -> Any:
    """softmax(scale · q kᵀ + mask) v over the last two axes. A bool mask keeps where it is true."""
    return apply("attention", query, key, value, *([] if mask is None else [mask]), scale=scale, causal=causal)


def einsum(equation: str, *operands: Any, optimize: Any = False) -> Any:
    return apply("einsum", *_as_arrays(*operands), equation=equation)
