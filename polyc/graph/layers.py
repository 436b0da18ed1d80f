"""The layers of neural networks, as functions on tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyc.graph import shapes
from polyc.graph.values import Value, apply, common_type, converted

Axes = int | Sequence[int] | None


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
    """exp(x) / Σ exp(x) along an axis, computed so that it does not overflow."""
    return apply("softmax", x, axis=axis)


def log_softmax(x: Value, axis: int = -1) -> Any:
    """The logarithm of `softmax`, which stays finite where that rounds to 0."""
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


def relu(x: Value) -> Any:
    """The larger of x and 0."""
    return apply("relu", x)


def sigmoid(x: Value) -> Any:
    """1 / (1 + exp(-x))."""
    return apply("sigmoid", x)


def top_k(x: Value, k: int, axis: int = -1, *, largest: bool = True) -> Any:
    """The k extreme elements in order, and their positions."""
    return apply("top_k", x, k=k, axis=axis, largest=largest)
